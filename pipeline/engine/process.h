#pragma once

#include <memory>

#include "pipeline/base/core/process_scope.h"
#include "pipeline/engine/plan/pipeline_config.h"
#include "pipeline/engine/status/status_board.h"

namespace framewire {

class PreviewRequests;

/// What one config's streams share, one after the other: the device, the listening sockets, the count.
class Process {
 public:
  /// `board`, if any, is kept up to date, and `previews` is given pictures. Both must outlive this.
  explicit Process(bool serving = false, StatusBoard* board = nullptr, PreviewRequests* previews = nullptr);

  /// Opens it for the first stream. Every stream's `control` is told of a fallback.
  Device& device_for(const PipelineConfig& config, RunControl& control);
  /// Throws if the device has failed for good, as a GPU does after a fault in a kernel.
  void check_device() const;
  /// Gives `stream` its number and starting time.
  void begin(StreamInfo& stream);

  ProcessScope& scope() { return scope_; }
  StatusBoard* board() const { return board_; }
  PreviewRequests* previews() const { return previews_; }

 private:
  StatusBoard* board_;
  PreviewRequests* previews_;
  std::unique_ptr<Device> device_;
  std::vector<Fallback> device_fallbacks_;
  ProcessScope scope_;
  std::uint64_t streams_ = 0;
  std::int64_t last_second_ = 0;
  std::uint32_t streams_that_second_ = 0;
};

}  // namespace framewire
