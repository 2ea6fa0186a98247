#pragma once

#include "apps/process/signals.h"
#include "pipeline/engine/status/status_board.h"

namespace framewire {

/// A peer that is away or a disk that is slow does not make a process unhealthy: restarting would not help.
inline bool is_healthy(const StatusBoard& board) { return board.engine_silence() < std::chrono::seconds(30); }

/// "starting", "waiting", "streaming" or "draining".
inline std::string state_of(const StatusBoard::Snapshot& now) {
  if (interrupted()) return "draining";
  if (!now.ready) return "starting";
  return now.stream ? "streaming" : "waiting";
}

}  // namespace framewire
