#include "pipeline/engine/gates.h"

#include "pipeline/core/log.h"

namespace framewire {

Gates::Gates(Assembly& assembly, Book book)
    : assembly_(assembly),
      plan_(assembly.plan),
      book_(std::move(book)),
      lanes_(plan_.lanes),
      piles_(plan_.gates.size()) {
  for (Lane& lane : lanes_) lane.fullness.resize(plan_.gates.size());
}

void Gates::admit(std::uint32_t lane, const Arrival& arrival) {
  Lane& state = lanes_[lane];
  state.arrival = arrival;
  state.flushes.reset();
  state.passed.reset();
  state.is_gathered = false;
}

std::optional<std::size_t> Gates::unflushed() const {
  const auto pile = std::ranges::find_if(piles_, [](const Pile& one) { return one.inputs > 0; });
  return pile == piles_.end() ? std::nullopt : Gate(pile - piles_.begin());
}

void Gates::admit_flush(std::uint32_t lane) {
  const std::size_t gate = unflushed().value();
  log::info("{}: the stream has ended, so its last result is of {} frames, not {}",
            plan_.config->steps[plan_.gates[gate].step].name, piles_[gate].inputs, plan_.gates[gate].gathers);
  admit(lane, {piles_[gate].last, FramePlace::kSkip, {}});
  lanes_[lane].flushes = gate;
  emit(lanes_[lane], gate);
}

bool Gates::runs(std::uint32_t lane, const Plan::Operation& operation) const {
  const Lane& state = lanes_[lane];
  if (!operation.gate || plan_.gates[*operation.gate].gathers == 0) return is_open(state, operation.behind);
  return is_flushing(lane, operation) || (is_open(state, operation.behind) &&
                                          state.arrival.frame.id >= assembly_.resumes_at[*operation.gate]);
}

bool Gates::reaches(std::uint32_t lane, std::size_t tap) const {
  return is_open(lanes_[lane], plan_.taps[tap].behind);
}

void Gates::decide(std::uint32_t lane, std::size_t gate) {
  Lane& state = lanes_[lane];
  const Plan::Gate& rule = plan_.gates[gate];
  if (rule.gathers == 0) {
    const bool kept = *reinterpret_cast<const std::uint32_t*>(assembly_.rings[rule.result].slot(lane)) != 0;
    state.passed[gate] = kept && state.arrival.frame.id >= assembly_.resumes_at[gate];
  } else if (state.flushes != gate) {
    gather(state, gate);
    if (piles_[gate].inputs == rule.gathers || assembly_.group_ends[gate].contains(state.arrival.frame.id))
      emit(state, gate);
  }
}

void Gates::gather(Lane& lane, std::size_t gate) {
  const FrameStamp& frame = lane.arrival.frame;
  if (!lane.flushes && !std::exchange(lane.is_gathered, true)) {
    gathered_.try_emplace(frame.id, Gathered{lane.arrival}).first->second.keepers++;
    lane.carried.push_back({frame.id, std::nullopt});
  }
  Pile& pile = piles_[gate];
  ++pile.inputs;
  pile.last = frame;
  // What the lane brings to this gate is the nearest sum before it, or else the frame itself.
  const Gate source = nearest_sum(plan_.gates[gate].behind);
  pile.filled += fullness_of(lane, source);
  for (const Carried& one : lane.carried) {
    if (one.gate != source) continue;
    pile.ids.push_back(one.id);
    ++gathered_.at(one.id).keepers;
  }
}

void Gates::emit(Lane& lane, std::size_t gate) {
  Pile& pile = piles_[gate];
  for (const std::uint64_t id : pile.ids) lane.carried.push_back({id, gate});
  pile.ids.clear();
  pile.inputs = 0;
  lane.fullness[gate] = static_cast<float>(std::exchange(pile.filled, 0) / plan_.gates[gate].gathers);
  lane.passed[gate] = true;
}

Gates::Gate Gates::nearest_sum(Gate gate) const {
  while (gate && plan_.gates[*gate].gathers == 0) gate = plan_.gates[*gate].behind;
  return gate;
}

float Gates::fullness_of(const Lane& lane, Gate behind) const {
  const Gate sum = nearest_sum(behind);
  return sum ? lane.fullness[*sum] : 1;
}

bool Gates::lies_behind(Gate place, Gate gate) const {
  while (place && place != gate) place = plan_.gates[*place].behind;
  return place == gate;
}

FrameStamp Gates::stamp_at(std::uint32_t lane, std::size_t tap) const {
  FrameStamp stamp = lanes_[lane].arrival.frame;
  for (const Carried& one : lanes_[lane].carried) {
    if (lies_behind(plan_.taps[tap].behind, one.gate))
      stamp.missing_bands |= gathered_.at(one.id).arrival.frame.missing_bands;
  }
  return stamp;
}

const char* Gates::reason_for(const Lane& lane, std::size_t tap) const {
  const char* reason = kVetoed;
  for (Gate gate = plan_.taps[tap].behind; gate && !lane.passed[*gate]; gate = plan_.gates[*gate].behind)
    reason = plan_.gates[*gate].gathers == 0 ? kVetoed : kSummed;
  return reason;
}

void Gates::on_delivery(std::uint32_t lane) {
  const Lane& state = lanes_[lane];
  const std::uint64_t id = state.arrival.frame.id;
  for (std::size_t tap = 0; tap < plan_.taps.size() && !plan_.gates.empty(); ++tap) {
    if (state.flushes) {
      if (reaches(lane, tap)) gathered_.at(id).untold.erase(tap);
    } else if (!reaches(lane, tap)) {
      if (state.is_gathered) {
        gathered_.at(id).untold[tap] = reason_for(state, tap);
      } else {
        assembly_.sinks[tap]->skip({id, 1}, reason_for(state, tap));
      }
    }
  }
}

void Gates::on_release(std::uint32_t lane, std::size_t tap, const Verdict& verdict) {
  if (verdict.fate == Fate::completed) return;
  for (const Carried& one : lanes_[lane].carried) {
    if (!lies_behind(plan_.taps[tap].behind, one.gate)) continue;
    Gathered& frame = gathered_.at(one.id);
    frame.verdict.merge(verdict);
    if (verdict.fate == Fate::dropped && frame.untold.contains(tap)) frame.untold[tap] = verdict.drop_reason;
  }
}

void Gates::settle(std::uint32_t lane, const Verdict& verdict, bool reached_taps) {
  Lane& state = lanes_[lane];
  if (!state.flushes && !state.is_gathered) book_(state.arrival, verdict);
  for (const Carried& one : state.carried) {
    Gathered& frame = gathered_.at(one.id);
    if (!reached_taps) frame.verdict.merge(verdict);
    if (--frame.keepers > 0) continue;
    if (frame.verdict.fate <= Fate::dropped) tell(frame);
    book_(frame.arrival, frame.verdict);
    gathered_.erase(one.id);
  }
  state.carried.clear();
}

void Gates::tell(Gathered& frame) {
  for (const auto& [tap, reason] : std::exchange(frame.untold, {}))
    assembly_.sinks[tap]->skip({frame.arrival.frame.id, 1}, reason);
}

void Gates::tell_all() {
  for (auto& [id, frame] : gathered_) tell(frame);
}

}  // namespace framewire
