#pragma once

#include <string>
#include <vector>

#include "apps/sample_jobs/files.h"
#include "stages/sources/test_pattern.h"

namespace framewire {

/// The reference job, correct then bin 2 then stats, with maps made up for it and an answer to check it by.
class ImagingJob {
 public:
  /// `pattern` has u16 frames of two axes, at least 2 x 8.
  explicit ImagingJob(TestPattern pattern);

  /// The three steps, as lines of a config that is in folder().
  static std::string steps();
  const TemporaryFolder& folder() const { return folder_; }

  /// Compares the rows that a run wrote with plain float64 arithmetic that shares no code with the steps.
  /// Returns the largest relative error; throws a RunError unless there are `frames` rows within 1e-5.
  /// The pattern begins again after `period` frames, as a file does that is read in a loop.
  double verify(std::uint64_t frames, std::uint64_t period = UINT64_MAX) const;
  /// Leaves only the maps in folder(), so that the next run begins anew.
  void clear() const;

  FrameFormat output_format() const;
  /// Whether `output` is what the steps make of `frame`, by the same arithmetic.
  bool is_output_for(const std::vector<std::uint16_t>& frame, const std::vector<float>& output) const;

 private:
  struct Totals;

  double corrected_bin(const std::vector<std::uint16_t>& frame, std::size_t row, std::size_t column) const;

  TestPattern pattern_;
  TemporaryFolder folder_;
  std::vector<std::uint16_t> dark_;
  std::vector<std::uint16_t> flat_;
};

/// A `generate` step for `pattern`, as a line of a config, with `more` keys such as ", frames: 10".
std::string generate_step(const TestPattern& pattern, const std::string& more);

}  // namespace framewire
