#pragma once

#include "apps/service/http_server.h"
#include "apps/watch/monitor.h"
#include "apps/watch/progress_display.h"
#include "pipeline/engine/preview/preview_requests.h"

namespace framewire {

/// All that shows what a node is doing: progress on standard error, and with an address the HTTP side.
class Watchers {
 public:
  Watchers(const PipelineConfig& config, const std::string& http_address, const std::string& http_token_file);

  /// For the node's Process. There are no previews without HTTP.
  StatusBoard& board() { return board_; }
  PreviewRequests* previews() { return http_ ? &previews_ : nullptr; }

  /// Call before printing to standard output, which may be the same terminal.
  void stop_progress() { display_.stop(); }

 private:
  StatusBoard board_;
  PreviewRequests previews_;
  ProgressDisplay display_;
  Monitor monitor_;
  std::optional<HttpServer> http_;
};

}  // namespace framewire
