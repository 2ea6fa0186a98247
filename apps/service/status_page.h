// What /metrics, /status and /history say.
#pragma once

#include <string>

#include "apps/watch/monitor.h"

namespace framewire {

/// In Prometheus's text format.
std::string metrics_text(const StatusBoard::Snapshot& now);
/// `state` is one word for what the process is doing.
std::string status_json(const StatusBoard::Snapshot& now, const Pace& pace, const std::string& state,
                        double uptime_s);
std::string history_json(const std::deque<Moment>& history);

}  // namespace framewire
