// The IDs that the frames of some files take when they are read, and the gaps between them.
#pragma once

#include <span>

#include "stages/formats/origin.h"
#include "stages/formats/sample_runs.h"

namespace framewire {

/// Runs of frames and of gaps, in which IDs rise and none is left out.
class Timeline {
 public:
  struct Run {
    Range ids;
    /// Where the first of its frames is in the files.
    std::uint64_t position = 0;
    /// 0 for frames.
    std::uint32_t reason = 0;
  };

  explicit Timeline(std::uint64_t first_id = 0) : first_id_(first_id) {}

  // Each goes after the last. They throw an InputError if IDs would reach their limit.
  void add_frames(Range positions);
  void add_gap(std::uint64_t ids, const std::string& reason);
  /// Goes on at `id`, after a gap if need be. If that is not past the last, what follows is shifted.
  void go_to(std::uint64_t id, const std::string& reason);

  Range ids() const { return {first_id_, runs_.empty() ? 0 : runs_.back().ids.end() - first_id_}; }
  const std::vector<Run>& runs() const { return runs_; }
  const Run& run_with(std::uint64_t id) const;
  /// Empty for frames.
  const std::string& reason_of(const Run& run) const { return reasons_[run.reason]; }
  /// Only the frames at `chosen`, of `frames` in all. Their positions then count from the first of those.
  Timeline part(Range chosen, std::uint64_t frames) const;

 private:
  void add(Run run);

  std::uint64_t first_id_;
  std::vector<Run> runs_;
  std::vector<std::string> reasons_{""};
};

/// For files whose frames have `elements` each, as any lists of stamps have them too.
Timeline listed_timeline(std::span<const Origin> origins, std::uint64_t elements);
Timeline sampled_timeline(const SampleRuns& samples);

}  // namespace framewire
