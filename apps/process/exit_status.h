#pragma once

#include <exception>
#include <string>

#include "pipeline/engine/status/report.h"

namespace framewire {

inline constexpr int kExitDone = 0;
inline constexpr int kExitFailed = 1;
inline constexpr int kExitBadInput = 2;

/// Logs the error, a line for each mistake, and returns the exit status for it.
int log_failure(const Failure& failure);

/// Such as "1000 frames in 0.71 s: 1414 frames/s, 379.6 Gbit/s".
std::string rate_line(const Report& report);
/// Such as "61 us at the median, 83 us at the 99th percentile".
std::string latency_line(const LatencySummary& latency);
/// Logs how the stream ended, and returns the exit status for that.
int log_outcome(const Report& report);

}  // namespace framewire
