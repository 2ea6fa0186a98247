// A sender and a receiver in one process.
#pragma once

#include <filesystem>
#include <string>

#include "pipeline/base/device/gpu.h"
#include "pipeline/engine/status/report.h"
#include "stages/sources/test_pattern.h"

namespace framewire::model {

struct End {
  /// Where its ring is. With none, in host memory.
  Gpu* gpu = nullptr;
  std::string gpudirect = "auto";
  /// Empty for what suits most tests.
  std::string slots;
  /// More for its end of the link, each after a comma.
  std::string keys{};
};

struct Transfer {
  End sender;
  End receiver;
  FrameFormat format{{100'003}};
  std::uint64_t frames = 23;
  /// The model opens no socket, so the port cannot be in use.
  std::string address = "rdma://127.0.0.1:7471";
  /// Another of the receiver's, if it is not empty.
  std::string second_address{};
  /// Long, so that a busy machine fails no test.
  double timeout = 30;
  bool reconnect = false;
  bool checksums = true;
  /// Frames a second.
  double pace = 1e9;
  /// Whether the frames are those of the step `chunks`.
  bool compressed = false;

  // The receiver's config.
  std::string steps = "  - {type: compare}\n";
  /// The step `compare` holds this frame for a while before it looks at it.
  std::optional<std::uint64_t> slow_frame{};
  std::string dispatch = "auto";
  std::filesystem::path file = "receiver.yaml";

  /// Noise. No receiver here has a multiple of five slots, so a stale frame differs throughout.
  TestPattern pattern() const { return {.format = format, .seed = 2718, .distinct = 5}; }
};

/// What became of one end.
struct EndResult {
  Status status = Status::ok;
  std::string error;
  std::uint64_t completed = 0;
  std::string data_path;
  std::uint64_t checksum_failures = 0;
  std::uint64_t staged_bytes = 0;
  std::uint64_t reconnects = 0;
  std::uint32_t slots = 0;
  /// By address.
  std::vector<std::uint64_t> frames;
  /// A line for each: "wanted -> used: reason. Remedy: remedy".
  std::string fallbacks;
  DispatchReport dispatch;
};

struct TransferResult {
  EndResult sender;
  EndResult receiver;
};

/// Runs both ends until they finish.
TransferResult run_transfer(const Transfer& transfer);

}  // namespace framewire::model
