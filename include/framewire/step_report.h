#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace framewire {

struct StepReport {
  /// A file that it records.
  struct Output {
    std::string path;
    /// While it is a replacement: the name that it takes when the stream has ended well.
    std::string replaces{};
  };

  /// A receiver that frames go to, or a sender that they come from.
  struct Peer {
    std::string name;
    bool connected = false;
    std::uint64_t frames = 0;
    /// Frames that went on without its band.
    std::uint64_t missed = 0;
    std::uint64_t reconnects = 0;
    /// Why it is not connected, unless the stream has ended properly.
    std::string error;
  };

  struct Link {
    std::string transport;
    std::string data_path;
    std::uint64_t staged_bytes = 0;
    double credit_wait_s = 0;
    std::uint64_t reconnects = 0;
    std::uint64_t duplicates = 0;
    std::uint64_t resent = 0;
    std::uint64_t possibly_duplicated = 0;
    std::uint64_t checksum_failures = 0;
    std::uint64_t incomplete = 0;
    /// Whether every connection had them.
    bool checksums = false;
    std::vector<Peer> peers{};

    void add(Peer peer) {
      reconnects += peer.reconnects;
      peers.push_back(std::move(peer));
    }
  };

  std::string name;
  std::string type;
  /// Where its frames are: "host" or "gpu".
  std::string memory;
  std::uint64_t frames = 0;
  std::uint64_t bytes = 0;
  double busy_s = 0;
  /// For a network step.
  std::optional<Link> link;
  /// What the step found over the whole stream.
  std::map<std::string, double> summary;
  /// Whether `when` left it out of this stream.
  bool skipped = false;
  /// The failure after which the stream went on without it.
  std::string disabled;
  /// The latest, if there are very many.
  std::vector<Output> outputs{};
  /// For how long its frames were being decoded or encoded for it, which `busy_s` is at least.
  double codec_s = 0;
};

}  // namespace framewire
