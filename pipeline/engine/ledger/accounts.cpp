#include "pipeline/engine/ledger/accounts.h"

namespace framewire {

void Accounts::open(const Arrival& arrival) {
  if (arrived_++ == 0) first_arrival_ = last_end_ = arrival.time;
  ledger_.offer();
}

void Accounts::close(const Arrival& arrival, const FrameOutcome& outcome, std::uint32_t lane) {
  if (outcome.fate == Fate::failed) ledger_.drop(kStreamFailed);
  if (outcome.fate > Fate::dropped && control_.outcome().status != Status::failed)
    control_.halt_with({"a step gave up frame " + std::to_string(arrival.id) + " without a reason"});
  if (outcome.fate == Fate::dropped) {
    ledger_.drop(outcome.drop_reason);
    source_.on_frame_dropped(arrival.id, outcome.drop_reason);
  }
  if (outcome.fate != Fate::completed) return;
  last_end_ = Clock::now();
  ledger_.complete();
  latency_.add(last_end_ - arrival.time);
  if (is_watched_) {
    latency_buckets_.add(last_end_ - arrival.time);
    worst_latency_ = std::max(worst_latency_, last_end_ - arrival.time);
  }
  source_.on_frame_done(arrival.id);
  if (on_frame_done_)
    on_frame_done_({arrival.id, arrival.time_ns, {arrival.slot, lane}, arrival.time, last_end_});
}

void Accounts::skip(std::uint64_t frames, const std::string& reason) {
  ledger_.offer(frames);
  ledger_.drop(reason, frames);
}

void Accounts::describe(Report& report) const {
  report.frames = ledger_;
  report.active_s = to_seconds(last_end_ - first_arrival_);
  report.latency = {latency_.percentile_us(0.5), latency_.percentile_us(0.99), latency_.max_us()};
}

}  // namespace framewire
