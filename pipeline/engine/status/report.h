#pragma once

#include <nlohmann/json_fwd.hpp>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "framewire/step_report.h"
#include "pipeline/base/core/run_control.h"
#include "pipeline/engine/ledger/ledger.h"
#include "pipeline/engine/status/limit.h"

namespace framewire {

/// How GPU work was started and finished. The counts show which way really ran.
struct DispatchReport {
  /// "callback", "poll", "doorbell", or "inline" with no GPU work.
  std::string mode = "inline";
  /// Frames whose completion came by a CUDA host function, and by polling an event.
  std::uint64_t callbacks = 0;
  std::uint64_t polled = 0;
  /// Frames whose work was waiting behind a doorbell, and that came before any was queued for them.
  std::uint64_t doorbells = 0;
  std::uint64_t late_doorbells = 0;
  /// Launches that were queued ahead and then released without a frame.
  std::uint64_t skipped_doorbells = 0;
  /// How many launches had each number of frames.
  std::map<std::size_t, std::uint64_t> launches;
};

struct LatencySummary {
  double p50_us = 0;
  double p99_us = 0;
  double max_us = 0;
};

/// What became of one stream.
struct Report {
  Outcome outcome;
  std::string device;
  std::optional<StreamInfo> stream;
  std::vector<Fallback> fallbacks;
  double elapsed_s = 0;
  /// From the first frame's arrival to the last one's end.
  double active_s = 0;
  Ledger frames;
  /// Else its source was lost, and may have had frames that the ledger lacks.
  bool tail_is_known = true;
  LatencySummary latency;
  DispatchReport dispatch;
  std::vector<StepReport> steps;
  std::vector<KeyChange> changes;
  /// Unless it failed or had no frames.
  std::optional<Limit> limit;

  double frames_per_s() const;
  double payload_gbit_s() const;
};

/// What one frame counts for in a rate: its pixels, even if they are compressed, or the mean of a source's
/// tables.
std::uint64_t payload_bytes(const FrameFormat& format, std::uint64_t frames, std::uint64_t bytes);

nlohmann::ordered_json to_json(const Report& report);
nlohmann::ordered_json to_json(const FrameFormat& format);
nlohmann::ordered_json to_json(const std::vector<Field>& fields);
nlohmann::ordered_json to_json(const std::vector<KeyChange>& changes);
nlohmann::ordered_json to_json(const StreamInfo& stream);
nlohmann::ordered_json to_json(const Ledger& frames);
nlohmann::ordered_json to_json(const StepReport::Link& link);
/// Adds a step's files to a list.
void list_outputs(nlohmann::ordered_json& list, const std::string& step,
                  const std::vector<StepReport::Output>& outputs);
nlohmann::ordered_json to_json(const Fallback& fallback);
nlohmann::ordered_json to_json(const DispatchReport& dispatch);
nlohmann::ordered_json to_json(const LatencySummary& latency);
nlohmann::ordered_json to_json(const std::optional<Limit>& limit);

/// Indented, with any bytes that are not UTF-8 replaced.
std::string to_text(const nlohmann::ordered_json& json);

}  // namespace framewire
