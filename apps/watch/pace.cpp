#include "apps/watch/pace.h"

#include <algorithm>
#include <cmath>

namespace framewire {
namespace {

template <class Figures>
Figures figures_or_zeros(const std::map<std::string, Figures>& by_step, const std::string& step) {
  const auto found = by_step.find(step);
  return found == by_step.end() ? Figures() : found->second;
}

std::optional<double> seconds_left(const StatusBoard::Snapshot& now, double settled_per_s) {
  double seconds = HUGE_VAL;
  if (now.progress.stop_at != TimePoint::max()) seconds = to_seconds(now.progress.stop_at - Clock::now());
  if (const auto expected = expected_frames(now.stream.value()); expected && settled_per_s > 0) {
    const std::uint64_t settled = now.progress.frames.completed() + now.progress.frames.dropped();
    seconds =
        std::min(seconds, (static_cast<double>(*expected) - static_cast<double>(settled)) / settled_per_s);
  }
  return seconds < HUGE_VAL ? std::optional(std::max(seconds, 0.0)) : std::nullopt;
}

}  // namespace

std::optional<std::uint64_t> expected_frames(const StreamInfo& stream) {
  return stream.attributes.contains(kDealtAttribute) ? std::nullopt : stream.expected_frames;
}

Pace pace_between(const StatusBoard::Snapshot& before, const StatusBoard::Snapshot& now) {
  const double seconds = to_seconds(now.time - before.time);
  const auto growth = [seconds](auto from, auto to) {
    return seconds > 0 && to > from ? static_cast<double>(to - from) / seconds : 0.0;
  };
  const LifeTotals& old = before.totals;
  const LifeTotals& totals = now.totals;
  Pace pace;
  pace.frames_per_s = growth(old.settled.completed, totals.settled.completed);
  pace.gbit_s = growth(old.completed_bytes, totals.completed_bytes) * 8 / 1e9;
  pace.drops_per_s =
      growth(old.settled.total() - old.settled.completed, totals.settled.total() - totals.settled.completed);
  for (const auto& [step, work] : totals.steps) {
    const StepWork old_work = figures_or_zeros(old.steps, step);
    const double wait = growth(figures_or_zeros(old.links, step).credit_wait_s,
                               figures_or_zeros(totals.links, step).credit_wait_s);
    pace.steps[step] = {growth(old_work.frames, work.frames),
                        std::min(growth(old_work.busy_s, work.busy_s), 1.0),
                        std::min(wait, 1.0),
                        totals.links.contains(step),
                        growth(old_work.bytes, work.bytes) * 8 / 1e9,
                        std::min(growth(old_work.codec_s, work.codec_s), 1.0)};
  }
  if (!is_flowing(now)) return pace;
  // With no time between them, the engine has been in one piece of work throughout, and has said nothing.
  if (seconds > 0)
    pace.limit = find_limit(*now.outline, pace.steps,
                            growth(frames_shed(old.settled.dropped), frames_shed(totals.settled.dropped)));
  pace.seconds_left = seconds_left(now, pace.frames_per_s + pace.drops_per_s);
  return pace;
}

}  // namespace framewire
