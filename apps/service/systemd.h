#pragma once

#include <string>
#include <thread>

#include "pipeline/engine/status/status_board.h"

namespace framewire {

/// Sends lines such as "READY=1" to the service manager, if this process has one.
void notify_systemd(const std::string& lines);

/// Tells systemd what the service is doing, and feeds its watchdog for as long as the service is healthy.
/// Returns no thread if there is no systemd to tell.
std::jthread start_reporting_to_systemd(const StatusBoard& board);

}  // namespace framewire
