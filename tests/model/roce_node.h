// A node whose source is `roce`, and firmware that sends to it.
#pragma once

#include <atomic>
#include <functional>
#include <set>
#include <thread>

#include "config/loader/load_config.h"
#include "pipeline/engine/run_stream.h"
#include "tests/model/fake_gpu.h"
#include "tests/model/nic/nic.h"

namespace framewire::model {

/// Seeded noise: what the frame that a sender makes as its `serial`th holds.
std::vector<std::byte> noise_frame(std::uint64_t serial, std::size_t bytes);

class RoceNode {
 public:
  struct Setup {
    /// The step's, but for its addresses and its shape.
    std::string keys;
    std::size_t frame_bytes = 4 * kKiB + 100;
    /// With none, frames are in host memory.
    Gpu* gpu = nullptr;
    /// What `gpu` stands for, if it is not real.
    FakeGpu* fake = nullptr;
    /// What follows the source. `keep` fills `frames`.
    std::string steps = "  - {type: keep}\n";
    std::string dispatch = "auto";
    /// Else the source is just as users have it, which counts no visits and does not run on a fake GPU.
    bool watched = true;
    /// Called on the source's thread before its `n`th copy, so that a sender can strike at the worst moment.
    std::function<void(std::uint64_t n)> before_copy{};
    /// Called within each copy that the CPU makes. Returns how many bytes had been read by then.
    std::function<std::size_t()> within_copy{};
    std::function<void(std::uint64_t id)> before_keeping{};
  };

  /// Returns once it is ready for its sender, or has failed.
  explicit RoceNode(Setup given);
  ~RoceNode() { control_.stop(); }

  std::uint64_t target(const std::string& key) const { return static_cast<std::uint64_t>(target_.at(key)); }
  /// Until it has copied or marked so many slots since it was ready.
  void await_visits(std::uint64_t count) const;
  void await_frames(std::uint64_t count) const;
  bool has_ended() const { return ended_; }
  const Report& finish();
  const Report& stop();

  const Setup setup;
  /// By ID. To be read after finish().
  std::map<std::uint64_t, std::vector<std::byte>> frames;
  std::atomic<std::uint64_t> kept = 0;
  std::atomic<std::uint64_t> visits = 0;

 private:
  Registry registry_;
  PipelineConfig config_;
  StatusBoard board_;
  Process process_{false, &board_};
  RunControl control_;
  std::map<std::string, double> target_;
  std::uint64_t first_visits_ = 0;
  Report report_;
  std::atomic<bool> ended_ = false;
  std::jthread thread_;
};

/// Writes each packet by itself, and then a trailer of 16 bytes with the immediate.
class Firmware {
 public:
  static constexpr std::size_t kPacketBytes = 1024;
  /// As a config lays it out, with a comma after each field.
  static constexpr const char* kCount = "count: [0, 2], ";
  static constexpr const char* kCrc = "crc: [4, 8], ";
  static constexpr const char* kLength = "length: [8, 12], ";
  static constexpr std::size_t kTrailerBytes = 16;

  struct Loss {
    std::set<std::size_t> packets{};
    bool trailer = false;
    bool notice = false;
    /// Bytes within one packet, which are lost as if they were a short one of their own.
    Range gap{};
  };

  Firmware(Nic& nic, const RoceNode& node) : nic_(nic), node_(node) {}

  /// Sends the next frame, to the next slot.
  void write(const Loss& loss);
  void write_whole(std::uint64_t frames);
  /// As one whose every packet is lost.
  void skip(std::uint64_t frames);
  /// Sends the next frame and its trailer, in SENDs of that length.
  void send(std::size_t message_bytes, bool with_immediate, std::optional<std::size_t> lost_packet = {});
  /// Tries again for as long as RC says that it is not ready.
  WireFate transmit(WireMessage message);

  std::uint64_t serial = 0;
  std::uint64_t count = 0;
  std::uint64_t turn = 0;
  /// The immediate has the slot in its low 8 bits and the count above, or else only the count.
  bool names_slots = false;
  std::atomic<std::uint64_t> refusals = 0;

 private:
  std::vector<std::byte> next_bytes() const;

  Nic& nic_;
  const RoceNode& node_;
};

/// Fails the test rather than wait for ever.
void await(const std::function<bool()>& condition);

}  // namespace framewire::model
