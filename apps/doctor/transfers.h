#pragma once

#include "apps/doctor/finding.h"
#include "apps/link_trials/peer.h"

namespace framewire {

/// Real transfers in one direction, with every byte compared.
struct TransferCheck {
  std::string transport;
  /// Whether the peer sent and we received.
  bool inbound = false;
  bool from_gpu = false;
  bool to_gpu = false;
  /// A warning if the frames were right but took a fallback; unknown if it could not be tried.
  Grade grade = Grade::unknown;
  /// The sizes that arrived whole.
  std::vector<std::size_t> frame_bytes;
  std::string sender_path;
  std::string receiver_path;
  std::string detail;
  std::string remedy;
};

/// Tries host and GPU memory at each end, on every transport, and with a peer on another host both ways.
/// Adds to `checks` as it goes, so that losing the peer keeps those that were made.
void check_transfers(trials::Peer& peer, std::vector<TransferCheck>& checks);

/// A table of source by target for each transport and way, and what was wrong.
std::string to_text(const std::vector<TransferCheck>& checks);
nlohmann::ordered_json to_json(const TransferCheck& check);

}  // namespace framewire
