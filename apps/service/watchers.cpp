#include "apps/service/watchers.h"

#include "apps/service/http_routes.h"
#include "pipeline/base/core/log.h"

namespace framewire {

Watchers::Watchers(const PipelineConfig& config, const std::string& http_address,
                   const std::string& http_token_file)
    : monitor_(board_,
               [this](const StatusBoard::Snapshot& now, const Pace& pace) { display_.show(now, pace); }) {
  board_.set_outline(outline_of(config));
  if (http_address.empty()) return;
  const HttpAccess access(http_address, http_token_file);
  http_.emplace(access.address(), [&](httplib::Server& server) {
    add_http_routes(server, access, board_, monitor_, previews_);
  });
  log::info("serving the live page, /metrics and /status on http://{}", to_string(access.address()));
}

}  // namespace framewire
