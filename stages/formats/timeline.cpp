#include "stages/formats/timeline.h"

#include <algorithm>

#include "pipeline/base/core/error.h"
#include "stages/drop_reasons.h"

namespace framewire {

void Timeline::add(Run run) {
  if (run.ids.count == 0) return;
  run.ids.first = ids().end();
  if (run.ids.first > kEndOfIds || run.ids.count > kEndOfIds - run.ids.first)
    throw InputError("its frames' IDs would reach 2^63; read fewer files at once");
  const bool goes_on = !runs_.empty() && runs_.back().reason == run.reason &&
                       (run.reason != 0 || runs_.back().position + runs_.back().ids.count == run.position);
  if (goes_on) {
    runs_.back().ids.count += run.ids.count;
  } else {
    runs_.push_back(run);
  }
}

void Timeline::add_frames(Range positions) { add({{0, positions.count}, positions.first}); }

void Timeline::add_gap(std::uint64_t ids, const std::string& reason) {
  constexpr std::size_t kMostReasons = 64;
  auto known = std::ranges::find(reasons_, reason);
  if (known == reasons_.end() && reasons_.size() > kMostReasons && reason != "other")
    return add_gap(ids, "other");
  if (known == reasons_.end()) known = reasons_.insert(known, reason);
  add({{0, ids}, 0, static_cast<std::uint32_t>(known - reasons_.begin())});
}

void Timeline::go_to(std::uint64_t id, const std::string& reason) {
  if (runs_.empty()) first_id_ = id;
  if (id > ids().end()) add_gap(id - ids().end(), reason);
}

const Timeline::Run& Timeline::run_with(std::uint64_t id) const {
  return *std::ranges::upper_bound(runs_, id, {}, [](const Run& run) { return run.ids.end(); });
}

Timeline Timeline::part(Range chosen, std::uint64_t frames) const {
  const auto common = [](Range one, Range other) {
    const std::uint64_t first = std::max(one.first, other.first);
    return Range{first, std::max(first, std::min(one.end(), other.end())) - first};
  };
  const auto chosen_ids = [&](const Run& run) {
    const Range positions = run.reason == 0 ? common({run.position, run.ids.count}, chosen) : Range{};
    return Range{run.ids.first + positions.first - run.position, positions.count};
  };
  // The gaps before the first frame of all, and after the last, go with those frames.
  std::uint64_t first = chosen.first == 0 ? ids().first : UINT64_MAX;
  std::uint64_t end = chosen.end() == frames ? ids().end() : 0;
  for (const Run& run : runs_) {
    const Range taken = chosen_ids(run);
    if (taken.count == 0) continue;
    first = std::min(first, taken.first);
    end = std::max(end, taken.end());
  }
  Timeline kept(first);
  for (const Run& run : runs_) {
    const Range taken = run.reason == 0 ? chosen_ids(run) : common(run.ids, {first, end - first});
    if (taken.count == 0) continue;
    // Where frames were stored out of order, some that are not chosen can lie between.
    if (taken.first > kept.ids().end()) kept.add_gap(taken.first - kept.ids().end(), kNotRecorded);
    if (run.reason == 0) {
      kept.add_frames({run.position + taken.first - run.ids.first - chosen.first, taken.count});
    } else {
      kept.add_gap(taken.count, reason_of(run));
    }
  }
  return kept;
}

Timeline sampled_timeline(const SampleRuns& samples) {
  Timeline timeline;
  for (const SampleRuns::Run& run : samples.runs()) {
    if (run.first_id) {
      timeline.go_to(*run.first_id, kNotRecorded);
    } else {
      timeline.add_gap(run.lost_before / samples.samples_per_frame(), kSamplesLost);
    }
    timeline.add_frames(run.frames);
  }
  return timeline;
}

}  // namespace framewire
