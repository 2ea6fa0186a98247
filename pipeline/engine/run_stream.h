#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "pipeline/engine/dispatch/workers.h"
#include "pipeline/engine/ledger/accounts.h"
#include "pipeline/engine/live_keys.h"
#include "pipeline/engine/plan/plan.h"
#include "pipeline/engine/process.h"

namespace framewire {

struct RunOptions {
  /// Ends the stream this long after it began to flow.
  std::optional<Duration> duration;
  /// Used in place of the device that the config names.
  Device* device = nullptr;
  /// What is kept from earlier streams and for later ones. By default the stream stands alone.
  Process* process = nullptr;
  /// Called once the source is ready for a stream.
  std::function<void()> on_ready;
  /// Called once all is allocated and the sinks are open, as the source starts.
  std::function<void()> on_start;
  /// Called on the engine's thread for each completed frame, so it must be quick.
  std::function<void(const FinishedFrame&)> on_frame_done;
  /// Called after the last frame, while the rings (one for each of the plan's values) still hold theirs.
  std::function<void(const Plan&, const std::vector<Ring>&, Device&)> on_drained;
  /// Where changes of live keys come from, if any may.
  LiveKeys* live_keys = nullptr;
  Workers::Factory workers = workers_of(std::nullopt);
};

/// Runs one stream to its end. Whatever goes wrong is in the report; this does not throw.
Report run_stream(const PipelineConfig& config, RunControl& control, const RunOptions& options = {});

}  // namespace framewire
