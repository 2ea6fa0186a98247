#include "stages/formats/sample_runs.h"

#include <algorithm>
#include <cmath>

namespace framewire {

std::int64_t SampleRuns::Anchor::time_after(long double samples) const {
  const long double later = rate ? std::round(samples * 1e9L / *rate) : 0;
  constexpr long double kLatest = 9e18L;
  return static_cast<std::int64_t>(std::clamp(static_cast<long double>(time_ns) + later, -kLatest, kLatest));
}

void SampleRuns::add_file(const SampleMarks& file, std::uint64_t samples, bool has_its_frames) {
  const std::uint64_t start = runs_.empty() ? 0 : runs_.back().samples.end();
  // The samples before the first mark go with it.
  SampleMarks::Mark first = file.marks.empty() ? SampleMarks::Mark() : file.marks.front();
  const std::uint64_t unmarked = std::exchange(first.sample, start);
  if (first.source_index) *first.source_index -= std::min(*first.source_index, unmarked);
  if (first.time_ns)
    first.time_ns = Anchor{0, *first.time_ns, file.rate}.time_after(-static_cast<long double>(unmarked));
  if (!has_its_frames) first.frame.reset();
  add_mark(first, file.rate, true);
  // An index that is left out is the sample's own.
  if (!first.source_index) next_index_ = file.first_index;
  for (std::size_t i = 1; i < file.marks.size() && file.marks[i].sample < samples; ++i) {
    SampleMarks::Mark mark = file.marks[i];
    mark.sample += start;
    if (!has_its_frames) mark.frame.reset();
    end_at(mark.sample);
    add_mark(mark, file.rate, false);
  }
  end_at(start + samples);
}

void SampleRuns::add_mark(SampleMarks::Mark mark, std::optional<double> rate, bool begins_a_file) {
  const bool jumps = mark.source_index && mark.source_index != next_index_;
  const std::uint64_t lost =
      jumps && !runs_.empty() && mark.source_index > next_index_ ? *mark.source_index - next_index_ : 0;
  if (!begins_a_file && !mark.frequency) mark.frequency = runs_.back().frequency;
  // Nothing says that a file with a time of its own goes on where the last one ended.
  const bool stands_alone = begins_a_file && !mark.source_index && mark.time_ns;
  if (runs_.empty() || jumps || stands_alone || mark.frequency != runs_.back().frequency)
    runs_.push_back({{mark.sample, 0}, {runs_.empty() ? 0 : frames(), 0}, lost, mark.frequency, mark.frame});
  if (mark.source_index) next_index_ = *mark.source_index;

  if (mark.time_ns) {
    anchors_.push_back({mark.sample, *mark.time_ns, rate});
  } else if (!anchors_.empty() && (lost > 0 || begins_a_file)) {
    const Anchor& last = anchors_.back();
    anchors_.push_back(
        {mark.sample, last.time_after(static_cast<long double>(mark.sample - last.sample) + lost), rate});
  }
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

std::optional<double> SampleRuns::frequency_of(Range frames) const {
  const auto runs = runs_of(frames);
  const auto differs = [&](const Run& run) {
    return run.frames.count > 0 && run.frequency != runs.front().frequency;
  };
  return std::ranges::any_of(runs, differs) ? std::nullopt : runs.front().frequency;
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
