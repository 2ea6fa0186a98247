#include "pipeline/engine/status/status_board.h"

#include <algorithm>

#include "pipeline/base/frame/packet_names.h"

namespace framewire {
namespace {

constexpr std::size_t kRecentStreams = 10;

void add_link(StepReport::Link& total, const StepReport::Link& latest) {
  const StepReport::Link before = std::exchange(total, latest);
  total.staged_bytes += before.staged_bytes;
  total.credit_wait_s += before.credit_wait_s;
  total.reconnects += before.reconnects;
  total.duplicates += before.duplicates;
  total.resent += before.resent;
  total.possibly_duplicated += before.possibly_duplicated;
  total.checksum_failures += before.checksum_failures;
  total.incomplete += before.incomplete;
}

}  // namespace

void LatencyBuckets::add(Duration latency) {
  const double seconds = to_seconds(latency);
  ++counts.at(
      static_cast<std::size_t>(std::ranges::lower_bound(kBoundsSeconds, seconds) - kBoundsSeconds.begin()));
  sum_seconds += seconds;
}

void LatencyBuckets::add(const LatencyBuckets& other) {
  std::ranges::transform(counts, other.counts, counts.begin(), std::plus());
  sum_seconds += other.sum_seconds;
}

void StatusBoard::set_ready(const std::string& device, std::vector<Fallback> fallbacks) {
  const std::scoped_lock lock(mutex_);
  state_.ready = true;
  state_.device = device;
  state_.fallbacks = std::move(fallbacks);
}

void StatusBoard::set_outline(Outline outline) {
  const std::scoped_lock lock(mutex_);
  state_.outline = std::make_shared<Outline>(std::move(outline));
}

void StatusBoard::begin_stream(const StreamInfo& stream) {
  const std::scoped_lock lock(mutex_);
  state_.stream = stream;
}

void StatusBoard::post(Progress progress, Duration worst_latency, std::vector<Fallback> fallbacks) {
  const std::scoped_lock lock(mutex_);
  state_.progress = std::move(progress);
  state_.fallbacks = std::move(fallbacks);
  worst_latency_ = std::max(worst_latency_, worst_latency);
  last_post_ = Clock::now();
}

void StatusBoard::post(const StepReport& network_step) {
  const std::scoped_lock lock(mutex_);
  state_.links[network_step.name] = network_step.link.value();
  if (network_step.type == "roce") state_.targets[network_step.name] = network_step.summary;
  if (network_step.summary.contains(kSocketDropsFigure)) packets_[network_step.name] = network_step.summary;
  link_busy_s_[network_step.name] = network_step.busy_s;
}

void StatusBoard::on_engine_stopped() {
  const std::scoped_lock lock(mutex_);
  last_post_.reset();
}

void StatusBoard::end_stream(const Report& report) {
  const std::scoped_lock lock(mutex_);
  link_busy_s_.clear();
  for (const StepReport& step : report.steps) {
    if (step.link) state_.links[step.name] = *step.link;
    // A total must not fall.
    StepWork& work = state_.progress.steps[step.name];
    work = {std::max(work.frames, step.frames), std::max(work.busy_s, step.busy_s), false,
            std::max(work.bytes, step.bytes), std::max(work.codec_s, step.codec_s)};
  }
  state_.progress.frames = report.frames;
  add_running_stream(state_);
  if (report.stream) {
    state_.totals.unknown += report.frames.in_flight();
    ++state_.totals.streams.at(static_cast<std::size_t>(report.outcome.status));
    state_.recent.push_front(std::make_shared<Report>(report));
    if (state_.recent.size() > kRecentStreams) state_.recent.pop_back();
  }
  state_.stream.reset();
  state_.progress = {};
  state_.links.clear();
  state_.targets.clear();
  packets_.clear();
}

void StatusBoard::add_running_stream(Snapshot& state) const {
  const Ledger& frames = state.progress.frames;
  const std::uint64_t completed_here = frames.completed() - frames.completed_earlier();
  LifeTotals& totals = state.totals;
  totals.offered += frames.offered() - frames.completed_earlier();
  totals.settled.add({completed_here, frames.dropped_by_reason()});
  const auto first = state.outline->empty() ? state.progress.steps.end()
                                            : state.progress.steps.find(state.outline->front().name);
  const StepWork source = first == state.progress.steps.end() ? StepWork() : first->second;
  if (state.stream)
    totals.completed_bytes +=
        frames.processed() * payload_bytes(state.stream->format, source.frames, source.bytes);
  totals.latency.add(state.progress.latency);
  for (const auto& [step, link] : state.links) add_link(totals.links[step], link);
  for (const auto& [step, work] : state.progress.steps) {
    totals.steps[step].frames += work.frames;
    totals.steps[step].bytes += work.bytes;
    totals.steps[step].busy_s += work.busy_s;
    totals.steps[step].codec_s += work.codec_s;
  }
  for (const auto& [step, busy_s] : link_busy_s_) totals.steps[step].busy_s += busy_s;
  for (const auto& [step, figures] : packets_) {
    for (const auto& [figure, count] : figures) totals.packets[step][figure] += count;
  }
}

StatusBoard::Snapshot StatusBoard::snapshot() const {
  const std::scoped_lock lock(mutex_);
  Snapshot copy = state_;
  copy.time = last_post_.value_or(Clock::now());
  add_running_stream(copy);
  return copy;
}

Duration StatusBoard::take_worst_latency() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(worst_latency_, {});
}

Duration StatusBoard::engine_silence() const {
  const std::scoped_lock lock(mutex_);
  return last_post_ ? Clock::now() - std::min(*last_post_, state_.progress.busy_since.value_or(*last_post_))
                    : Duration::zero();
}

}  // namespace framewire
