#include "apps/service/watchers.h"

namespace framewire {

Watchers::Watchers(const PipelineConfig& config, const std::string& http_address)
    : monitor_(board_,
               [this](const StatusBoard::Snapshot& now, const Pace& pace) { display_.show(now, pace); }) {
  board_.set_outline(outline_of(config));
  if (!http_address.empty()) http_.emplace(http_address, make_http_handler(board_, monitor_, previews_));
}

std::optional<Limit> Watchers::limit_of(const Report& report) const {
  return find_limit(*board_.snapshot().outline, report);
}

}  // namespace framewire
