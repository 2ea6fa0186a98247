#include "pipeline/engine/graph/gates.h"

#include "pipeline/base/core/log.h"
#include "pipeline/base/frame/packet_names.h"

namespace framewire {

Gates::Gates(Pipeline& pipeline, Accounts& accounts)
    : pipeline_(pipeline),
      plan_(pipeline.plan),
      accounts_(accounts),
      lanes_(plan_.lanes),
      piles_(plan_.gates.size()) {}

void Gates::admit(std::uint32_t lane, const Arrival& arrival) {
  LaneState& state = lanes_[lane];
  state.arrival = arrival;
  state.flushes.reset();
  state.gathered_by.reset();
}

Gates::Gate Gates::unflushed() const {
  const auto pile = std::ranges::find_if(piles_, [](const Pile& one) { return one.inputs > 0; });
  return pile == piles_.end() ? std::nullopt : Gate(pile - piles_.begin());
}

void Gates::admit_flush(std::uint32_t lane) {
  const std::size_t gate = unflushed().value();
  const Pile& pile = piles_[gate];
  log::info("{}: the stream has ended, so its last result is of {} frames, not {}",
            plan_.config->steps[plan_.gates[gate].step].name, pile.inputs, plan_.gates[gate].gathers);
  pipeline_.lanes[lane].begin({pile.stamp.id, pile.stamp.time_ns});
  admit(lane, {pile.stamp.id, pile.stamp.time_ns, FramePlace::kSkip});
  lanes_[lane].flushes = gate;
  emit(lane, gate);
}

bool Gates::enter(std::uint32_t lane, const Plan::Operation& operation) {
  if (operation.gate && lanes_[lane].flushes == operation.gate) return true;
  if (!is_open(lane, operation.behind)) return false;
  if (!operation.gate) return true;
  const std::size_t gate = *operation.gate;
  const std::uint32_t gathers = plan_.gates[gate].gathers;
  const std::uint64_t id = lanes_[lane].arrival.id;
  if (gathers == 0) return pipeline_.lanes[lane].passes[gate] = true;
  if (id < pipeline_.resumes_at[gate]) return false;
  gather(lane, gate);
  if (piles_[gate].inputs == gathers || pipeline_.group_ends[gate].contains(id)) emit(lane, gate);
  return true;
}

void Gates::leave(std::uint32_t lane, const Plan::Operation& operation) {
  if (operation.gate && lanes_[lane].arrival.id < pipeline_.resumes_at[*operation.gate])
    pipeline_.lanes[lane].passes[*operation.gate] = false;
}

void Gates::gather(std::uint32_t lane, std::size_t gate) {
  LaneState& state = lanes_[lane];
  if (!state.flushes && state.gathered_by.none()) {
    gathered_.try_emplace(state.arrival.id, Gathered{state.arrival}).first->second.keepers++;
    state.carried.push_back({state.arrival.id, std::nullopt});
  }
  state.gathered_by[gate] = true;
  add_fields(pipeline_.lanes[lane], gate);
  // What the lane brings to this gate is the nearest sum before it, or else the frame itself.
  const Gate source = nearest_sum(plan_.gates[gate].behind);
  for (const Carried& one : state.carried) {
    if (one.gate != source) continue;
    piles_[gate].ids.push_back(one.id);
    ++gathered_.at(one.id).keepers;
  }
}

/// A sum has its last frame's fields, but lacks every band and packet that any of them does, and counts them
/// all.
void Gates::add_fields(const Lane& lane, std::size_t gate) {
  const NumberLayout::Step& places = plan_.numbers.steps[plan_.gates[gate].step];
  Pile& pile = piles_[gate];
  if (pile.inputs++ == 0) pile.stamp.fields.assign(places.output.size(), 0U);
  pile.stamp.id = lane.id;
  pile.stamp.time_ns = lane.time_ns;
  for (std::size_t i = 0; i < places.output.size(); ++i) {
    const std::string& name = plan_.numbers.places[places.output[i]].field.name;
    const Number next = i < places.input.size() ? lane.numbers[places.input[i]] : 1U;
    Number& field = pile.stamp.fields[i];
    if (name == kSummedField || (name == kMissingPacketsField && next.dtype() == DType::u64)) {
      field = field.bits() + next.as<std::uint64_t>();
    } else if (name == kMissingBandsField) {
      field = field.bits() | next.as<std::uint64_t>();
    } else {
      field = next;
    }
  }
}

void Gates::emit(std::uint32_t lane, std::size_t gate) {
  Pile& pile = piles_[gate];
  for (const std::uint64_t id : pile.ids) lanes_[lane].carried.push_back({id, gate});
  pile.ids.clear();
  pile.inputs = 0;
  const std::vector<std::size_t>& places = plan_.numbers.steps[plan_.gates[gate].step].output;
  for (std::size_t i = 0; i < places.size(); ++i)
    pipeline_.lanes[lane].numbers[places[i]] = pile.stamp.fields[i];
  pipeline_.lanes[lane].passes[gate] = true;
}

Gates::Gate Gates::nearest_sum(Gate gate) const {
  while (gate && plan_.gates[*gate].gathers == 0) gate = plan_.gates[*gate].behind;
  return gate;
}

bool Gates::lies_behind(Gate place, Gate gate) const {
  while (place && place != gate) place = plan_.gates[*place].behind;
  return place == gate;
}

bool Gates::is_in_a_sum_for(std::uint32_t lane, std::size_t tap) const {
  Gate gate = plan_.taps[tap].behind;
  while (gate && !lanes_[lane].gathered_by[*gate]) gate = plan_.gates[*gate].behind;
  return gate.has_value();
}

const char* Gates::reason_for(std::uint32_t lane, std::size_t tap) const {
  const char* reason = kVetoed;
  for (Gate gate = plan_.taps[tap].behind; gate && !is_open(lane, gate); gate = plan_.gates[*gate].behind)
    reason = plan_.gates[*gate].gathers == 0 ? kVetoed : kSummed;
  return reason;
}

bool Gates::reaches(std::uint32_t lane, std::size_t tap) {
  const bool open = is_open(lane, plan_.taps[tap].behind);
  const std::uint64_t id = lanes_[lane].arrival.id;
  if (lanes_[lane].flushes) {
    if (open) gathered_.at(id).untold.erase(tap);
  } else if (!open && is_in_a_sum_for(lane, tap)) {
    gathered_.at(id).untold[tap] = reason_for(lane, tap);
  } else if (!open) {
    pipeline_.sink(tap).skip({id, 1}, reason_for(lane, tap));
  }
  return open;
}

void Gates::on_sink_outcome(std::uint32_t lane, std::size_t tap, const FrameOutcome& outcome) {
  if (outcome.fate == Fate::completed) return;
  for (const Carried& one : lanes_[lane].carried) {
    if (!one.gate || !lies_behind(plan_.taps[tap].behind, one.gate)) continue;
    Gathered& frame = gathered_.at(one.id);
    frame.outcome.merge(outcome);
    if (outcome.fate == Fate::dropped && frame.untold.contains(tap)) frame.untold[tap] = outcome.drop_reason;
  }
}

void Gates::settle(std::uint32_t lane, const FrameOutcome& outcome, bool failed) {
  LaneState& state = lanes_[lane];
  if (!state.flushes && state.gathered_by.none()) accounts_.close(state.arrival, outcome, lane);
  for (const Carried& one : state.carried) {
    Gathered& frame = gathered_.at(one.id);
    if (failed || !one.gate) frame.outcome.merge(outcome);
    if (--frame.keepers > 0) continue;
    if (frame.outcome.fate <= Fate::dropped) tell(frame);
    accounts_.close(frame.arrival, frame.outcome, lane);
    gathered_.erase(one.id);
  }
  state.carried.clear();
}

void Gates::tell(Gathered& frame) {
  for (const auto& [tap, reason] : std::exchange(frame.untold, {}))
    pipeline_.sink(tap).skip({frame.arrival.id, 1}, reason);
}

void Gates::tell_all() {
  for (auto& [id, frame] : gathered_) tell(frame);
}

}  // namespace framewire
