#pragma once

#include <array>
#include <string>
#include <vector>

#include "apps/link_trials/access.h"
#include "apps/link_trials/trial.h"
#include "pipeline/engine/run_stream.h"
#include "stages/sources/test_pattern.h"

namespace framewire::trials {

/// Where a trial's two links are, and which way this side makes them.
struct Channels {
  std::array<std::string, 2> addresses;
  bool listen = false;
  Access access{};

  /// Overrides that put the step named `step` on a channel, whatever address and access it had.
  std::vector<std::string> overrides(const std::string& step, unsigned channel) const;
};

/// How long after its planned end a trial is given up, set-up included.
inline constexpr std::chrono::seconds kTrialGrace(60);

/// The frames of the trial's sender. Throws an InputError if they do not suit the end.
TestPattern pattern_of(const End& end);

/// Runs a stream that should last `seconds`. It heeds signals, and is given up after kTrialGrace more.
Report run_watched(const PipelineConfig& config, const RunOptions& options, double seconds);
/// Fills in what the report has. Then throws if the stream failed, or its link damaged a frame.
void take_report(const Report& report, EndResult& result);

/// Runs one end through the real pipeline. Whatever goes wrong is in the result, and it keeps a deadline.
/// With a `config`, that runs in place of the one that the end describes.
EndResult run_end(const End& end, const Channels& channels, const PipelineConfig* config = nullptr);

/// Runs several at once.
std::vector<EndResult> run_ends(const std::vector<End>& ends, const Channels& channels,
                                const PipelineConfig* config = nullptr);

}  // namespace framewire::trials
