#include "stages/formats/sample_runs.h"

#include <algorithm>
#include <cmath>

namespace framewire {
namespace {

constexpr long double kSecondNs = 1e9L;
/// How late a time may be in a file whose times show no jitter.
constexpr long double kSteadyClockNs = 1e6L;
/// Between a radio's crystal and its host's clock.
constexpr long double kMostDrift = 2e-4L;

/// That of a busy host, or of times that are cut to whole seconds.
long double most_jitter_ns(const SampleMarks& file) {
  const auto is_whole = [](const SampleMarks::Mark& mark) {
    return mark.time_ns.value_or(0) % 1'000'000'000 == 0;
  };
  return std::ranges::all_of(file.marks, is_whole) ? kSecondNs : kSecondNs / 10;
}

/// Pauses make a time later than the one before it foretells, and only jitter makes it earlier.
bool shows_jitter(const SampleMarks& file, std::optional<double> rate) {
  constexpr long double kRoundingNs = 1000;
  const SampleMarks::Mark* last = nullptr;
  for (const SampleMarks::Mark& mark : file.marks) {
    if (!mark.time_ns || !rate) continue;
    if (last != nullptr) {
      const long double due = static_cast<long double>(mark.sample - last->sample) * kSecondNs / *rate;
      const long double taken = static_cast<long double>(*mark.time_ns) - last->time_ns.value_or(0);
      if (taken < due * (1 - kMostDrift) - kRoundingNs) return true;
    }
    last = &mark;
  }
  return false;
}

}  // namespace

std::int64_t SampleRuns::Anchor::time_after(long double samples) const {
  const long double later = rate ? std::round(samples * kSecondNs / *rate) : 0;
  constexpr long double kLatest = 9e18L;
  return static_cast<std::int64_t>(std::clamp(static_cast<long double>(time_ns) + later, -kLatest, kLatest));
}

void SampleRuns::add_file(const SampleMarks& file, std::uint64_t samples, bool has_its_frames) {
  const std::uint64_t start = runs_.empty() ? 0 : runs_.back().samples.end();
  // Sample times that framewire recorded stay, as they do in its lists.
  rate_ = given_rate_ && !file.has_exact_times ? given_rate_ : file.rate;
  jitter_ns_ = shows_jitter(file, rate_) ? std::optional(most_jitter_ns(file)) : std::nullopt;
  has_arrival_times_ |= file.recorded && !file.has_exact_times;
  // The samples before the first mark go with it.
  SampleMarks::Mark first = file.marks.empty() ? SampleMarks::Mark() : file.marks.front();
  const std::uint64_t unmarked = std::exchange(first.sample, start);
  if (first.source_index) *first.source_index -= std::min(*first.source_index, unmarked);
  if (first.time_ns)
    first.time_ns = Anchor{0, *first.time_ns, rate_}.time_after(-static_cast<long double>(unmarked));
  if (!has_its_frames) first.frame.reset();
  if (!first.source_index) first.source_index = index_by_offset(file.offset);
  add_mark(first, file, true);
  next_index_ = first.source_index.value_or(0);
  last_file_ = {file.offset, samples};
  stated_rate_ = file.rate;
  for (std::size_t i = 1; i < file.marks.size() && file.marks[i].sample < samples; ++i) {
    SampleMarks::Mark mark = file.marks[i];
    mark.sample += start;
    if (!has_its_frames) mark.frame.reset();
    end_at(mark.sample);
    add_mark(mark, file, false);
  }
  end_at(start + samples);
}

std::optional<std::uint64_t> SampleRuns::index_by_offset(std::uint64_t offset) const {
  if (offset == 0 && last_file_.first == 0) return std::nullopt;
  if (offset == next_index_ || offset < last_file_.end()) return offset;
  // Offsets count stored samples, and indices the lost ones too.
  return next_index_ + (offset - last_file_.end());
}

void SampleRuns::add_mark(SampleMarks::Mark mark, const SampleMarks& file, bool begins_a_file) {
  const bool is_late_or_early = time_jumps(mark, file, begins_a_file);
  // Each of our own parts counts its first index from its ID, so exact times know better.
  const bool goes_on = begins_a_file && file.has_exact_times && last_stamp_ && !is_late_or_early;
  const bool jumps = mark.source_index && mark.source_index != next_index_ && !goes_on;
  const std::uint64_t lost =
      jumps && !runs_.empty() && mark.source_index > next_index_ ? *mark.source_index - next_index_ : 0;
  if (!begins_a_file && !mark.frequency) mark.frequency = runs_.back().frequency;
  // Nothing says that a file with a time of its own goes on where the last one ended, and framewire leaves
  // the index out only after a pause.
  const bool stands_alone = (begins_a_file || file.recorded) && !mark.source_index && mark.time_ns;
  const bool states_another_rate = file.rate && stated_rate_ && file.rate != stated_rate_;
  const bool breaks = runs_.empty() || states_another_rate || jumps || is_late_or_early || stands_alone ||
                      mark.frequency != runs_.back().frequency || rate_ != runs_.back().rate;
  if (breaks) {
    runs_.push_back(
        {{mark.sample, 0}, {runs_.empty() ? 0 : frames(), 0}, lost, mark.frequency, mark.frame, rate_});
  }
  if (mark.source_index) next_index_ = *mark.source_index;

  const auto carried_on = [&](const Anchor& last) {
    return Anchor{mark.sample, last.time_after(static_cast<long double>(mark.sample - last.sample) + lost),
                  rate_};
  };
  if (mark.time_ns) {
    last_stamp_ = {mark.sample, *mark.time_ns, rate_};
    if (breaks || anchors_.empty() || !rate_ || file.recorded) anchors_.push_back(*last_stamp_);
  } else if (last_stamp_ && breaks) {
    last_stamp_ = carried_on(*last_stamp_);
    anchors_.push_back(carried_on(anchors_.back()));
  }
}

bool SampleRuns::time_jumps(const SampleMarks::Mark& mark, const SampleMarks& file,
                            bool begins_a_file) const {
  if (!mark.time_ns || !last_stamp_ || !last_stamp_->rate) return false;
  const auto samples = static_cast<long double>(mark.sample - last_stamp_->sample);
  const long double off =
      std::abs(static_cast<long double>(*mark.time_ns) - last_stamp_->time_after(samples));
  if (file.recorded) return file.has_exact_times && off > kSampleTimeSlackNs;
  const long double elapsed = samples * kSecondNs / *last_stamp_->rate;
  const long double steady = begins_a_file ? most_jitter_ns(file) : std::min(elapsed, kSteadyClockNs);
  return off > jitter_ns_.value_or(steady) + elapsed * kMostDrift;
}

void SampleRuns::date_breaks(std::int64_t time_ns) {
  const auto has_rate = [](const Run& run) { return run.rate.has_value(); };
  if (!anchors_.empty() || runs_.size() == 1 || !std::ranges::all_of(runs_, has_rate)) return;
  Anchor last{0, time_ns, runs_.front().rate};
  for (const Run& run : runs_) {
    const auto samples = static_cast<long double>(run.samples.first - last.sample) + run.lost_before;
    last = anchors_.emplace_back(Anchor{run.samples.first, last.time_after(samples), run.rate});
  }
}

std::optional<double> SampleRuns::frame_interval() const {
  const std::optional<double> rate = runs_.front().rate;
  const auto has_other_rate = [&](const Run& run) { return run.rate != rate; };
  if (anchors_.empty() || has_arrival_times_ || !rate || std::ranges::any_of(runs_, has_other_rate))
    return std::nullopt;
  return static_cast<double>(samples_per_frame_) / *rate;
}

void SampleRuns::end_at(std::uint64_t sample) {
  Run& run = runs_.back();
  next_index_ += sample - run.samples.end();
  run.samples.count = sample - run.samples.first;
  run.frames.count = run.samples.count / samples_per_frame_;
}

std::span<const SampleRuns::Run> SampleRuns::runs_of(Range frames) const {
  const auto with = [&](std::uint64_t frame) {
    return std::ranges::upper_bound(runs_, frame, {}, [](const Run& run) { return run.frames.end(); });
  };
  return {with(frames.first), with(frames.end() - 1) + 1};
}

std::uint64_t SampleRuns::first_sample_of(std::uint64_t frame) const {
  const Run& run = runs_of({frame, 1}).front();
  return run.samples.first + (frame - run.frames.first) * samples_per_frame_;
}

std::optional<std::int64_t> SampleRuns::time_of(std::uint64_t frame) const {
  if (anchors_.empty()) return std::nullopt;
  const std::uint64_t sample = first_sample_of(frame);
  const auto next = std::ranges::upper_bound(anchors_, sample, {}, &Anchor::sample);
  const Anchor& anchor = next == anchors_.begin() ? *next : *std::prev(next);
  return anchor.time_after(static_cast<long double>(sample) - static_cast<long double>(anchor.sample));
}

std::span<const SampleRuns::Run> SampleRuns::runs_around(Range frames) const {
  const auto runs = runs_of(frames);
  return {frames.first == 0 ? runs_.data() : runs.data(),
          frames.end() == this->frames() ? std::to_address(runs_.end()) : std::to_address(runs.end())};
}

std::uint64_t SampleRuns::lost_among(Range frames) const {
  std::uint64_t lost = 0;
  for (const Run& run : runs_around(frames).subspan(1)) lost += run.lost_before;
  return lost;
}

std::uint64_t SampleRuns::left_over_among(Range frames) const {
  std::uint64_t samples = 0;
  for (const Run& run : runs_around(frames)) samples += run.frames.end() <= frames.end() ? left_over(run) : 0;
  return samples;
}

}  // namespace framewire
