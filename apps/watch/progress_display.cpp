#include "apps/watch/progress_display.h"

#include <cmath>

#include "pipeline/base/core/log.h"
#include "pipeline/base/core/text.h"

namespace framewire {
namespace {

/// Often while someone is likely to be reading, and then seldom enough for a journal.
constexpr std::chrono::seconds kEarlyLineInterval(5);
constexpr std::chrono::minutes kLateLineInterval(1);

std::string time_left_text(double seconds_left) {
  const double seconds = std::ceil(seconds_left);
  if (seconds < 100) return fmt::format("{:.0f} s left", seconds);
  return seconds < 6000 ? fmt::format("{:.0f} min left", seconds / 60)
                        : fmt::format("{:.1f} h left", seconds / 3600);
}

/// The most telling parts come first, since a narrow terminal cuts the line off.
std::string progress_line(const StatusBoard::Snapshot& now, const Pace& pace) {
  const Ledger& frames = now.progress.frames;
  const auto expected = expected_frames(now.stream.value());
  std::string rate = fmt::format("{:.2f} Gbit/s", pace.gbit_s);
  if (const auto source = pace.steps.find(now.outline->front().name);
      source != pace.steps.end() && now.stream->format.is_compressed())
    rate += fmt::format(" ({:.2f} compressed)", source->second.gbit_s);
  std::vector<std::string> parts{
      fmt::format("{}{} frames", frames.completed(), expected ? fmt::format("/{}", *expected) : ""),
      fmt::format("{:.1f} frames/s", pace.frames_per_s), rate, fmt::format("{} dropped", frames.dropped()),
      fmt::format("ring {}/{}", now.progress.slots_in_use, now.progress.slots)};
  if (pace.seconds_left) parts.push_back(time_left_text(*pace.seconds_left));
  if (pace.limit && pace.limit->is_saturated()) parts.push_back("limited by " + join(pace.limit->steps, "+"));
  return join(parts, ", ");
}

std::string idle_line(const StatusBoard::Snapshot& now) {
  return now.ready && !now.stream ? "waiting for a stream" : "setting up";
}

}  // namespace

void ProgressDisplay::show(const StatusBoard::Snapshot& now, const Pace& pace) {
  const std::scoped_lock lock(mutex_);
  if (stopped_ || !log::is_logged(log::Level::info)) return;
  if (log::has_terminal()) return log::pin_line(is_flowing(now) ? progress_line(now, pace) : idle_line(now));
  // It may have been put into the background.
  log::pin_line("");
  if (is_flowing(now)) log_now_and_then(now, pace);
}

void ProgressDisplay::log_now_and_then(const StatusBoard::Snapshot& now, const Pace& pace) {
  const TimePoint time = Clock::now();
  if (std::exchange(stream_, now.stream->number) != now.stream->number) {
    stream_began_ = time;
    next_line_ = time + kEarlyLineInterval;
  }
  if (time < next_line_) return;
  log::info("progress: {}", progress_line(now, pace));
  next_line_ = time + (time - stream_began_ < kLateLineInterval ? kEarlyLineInterval : kLateLineInterval);
}

void ProgressDisplay::stop() {
  const std::scoped_lock lock(mutex_);
  stopped_ = true;
  log::pin_line("");
}

}  // namespace framewire
