// A strict model of two ConnectX NICs on one cable, which a test program links in place of libibverbs and
// librdmacm. It says nothing about speed.
#pragma once

#include <infiniband/verbs.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "pipeline/base/core/clock.h"
#include "pipeline/base/device/gpu.h"
#include "tests/model/nic/pcie_peer.h"

namespace framewire::model {

/// How the hardware behaves. By default everything works.
struct Hardware {
  struct FailingFrame {
    std::uint64_t index;
    ibv_wc_status status;
    std::uint32_t vendor_code;
  };

  /// What a faulty sender makes of one frame's last write, whose completion is as it should be.
  struct StrayFrame {
    enum class Fault : std::uint8_t { short_by_a_word, lacks_a_block, goes_to_the_last_slot };
    std::uint64_t index;
    Fault fault;
  };

  std::uint32_t largest_message = kGiB;
  /// What registering a dma-buf fails with, or 0.
  int dmabuf_error = 0;
  bool peermem_loaded = true;

  // What PCIe does to the NIC's traffic with a GPU.
  bool gpu_reads_fail = false;
  bool gpu_reads_are_corrupt = false;
  bool gpu_writes_vanish = false;

  bool speaks_iwarp = false;
  /// The peer's MTU is lower, so only short messages get through.
  bool mtus_differ = false;
  /// How long a frame's write takes, during which its packets keep coming.
  Duration frame_time{};
  /// Another library in the process has a queue pair, which fails as a connection is accepted.
  bool strangers_queue_pair_fails = false;

  /// A send's completion waits for the peer's next message, unless the line falls idle.
  bool send_completions_lag = false;
  /// The end that accepts hears of the connection only through its first data.
  bool ready_message_is_lost = false;
  // A frame, to the NIC, is a write with an immediate.
  std::optional<FailingFrame> failing_frame;
  std::optional<StrayFrame> stray_frame;
  std::optional<std::uint64_t> removed_after_frames;
};

/// Evidence that a test reached the case that it is about.
struct Counters {
  std::uint64_t frames = 0;
  std::uint64_t bytes_from_gpu = 0;
  std::uint64_t bytes_to_gpu = 0;
  std::uint64_t rdma_reads = 0;
  std::uint64_t dmabuf_registrations = 0;
  std::uint64_t peermem_registrations = 0;
  /// Completions of frames that the peer's next message overtook.
  std::uint64_t overtaken_completions = 0;
  std::size_t fullest_send_queue = 0;
  std::uint32_t longest_message = 0;
  /// The traffic classes in which each end last sent.
  std::uint8_t listeners_tos = 0;
  std::uint8_t diallers_tos = 0;
};

/// A SEND or a WRITE from firmware, which has no verbs objects of its own.
struct WireMessage {
  std::uint32_t qp_number = 0;
  std::span<const std::byte> payload{};
  /// For a WRITE.
  std::optional<std::uint64_t> address{};
  std::uint32_t rkey = 0;
  std::optional<std::uint32_t> immediate{};
  /// Which of its packets is lost. An unreliable queue pair ignores the rest of the message too.
  std::optional<std::size_t> lost_packet{};
};

/// `not_ready` is a reliable queue pair's RNR NAK, after which the message must be sent again.
enum class WireFate : std::uint8_t { taken, dropped, not_ready, refused };

struct State;

/// The verbs functions act on the one Nic that exists.
class Nic {
 public:
  Nic();
  Nic(const Nic&) = delete;
  Nic& operator=(const Nic&) = delete;
  ~Nic();

  void set(const Hardware& hardware);
  Counters counters() const;
  /// The rules broken since the last call, a sentence each.
  std::vector<std::string> take_broken_rules();
  /// The objects that still exist, such as "2 memory regions".
  std::vector<std::string> live_objects() const;

  /// Delivers it on the calling thread.
  WireFate receive(const WireMessage& message);

  /// The same buffer, known as `gpu`'s memory for as long as it lives.
  Buffer add_gpu_memory(PciePeer& gpu, Buffer buffer);
  void note_synchronous_copies(const Buffer& buffer);
  /// `exported` has `bytes` in all, and holds `buffer`.
  void note_export(const Buffer& buffer, const DmaBuf& exported, std::size_t bytes);

 private:
  std::unique_ptr<State> state_;
  std::jthread engine_;
};

}  // namespace framewire::model
