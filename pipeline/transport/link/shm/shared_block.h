// The memory through which the two ends of an shm:// link talk. Its layout is part of the wire protocol.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <span>

#include "pipeline/base/core/limits.h"
#include "pipeline/transport/protocol/messages.h"

namespace framewire {

inline constexpr std::size_t kCacheLine = 64;

/// Bytes from one process to the other. Either may have gone wrong, so indexes are never trusted.
class SharedPipe {
 public:
  static constexpr std::size_t kCapacity = 64 * kKiB;

  std::size_t readable() const { return std::min<std::uint64_t>(written_.load() - read_.load(), kCapacity); }
  std::size_t writable() const { return kCapacity - readable(); }

  /// Writes as much as fits, and says how much.
  std::size_t write(std::span<const std::byte> bytes) {
    bytes = bytes.first(std::min(bytes.size(), writable()));
    const std::uint64_t position = written_.load(std::memory_order_relaxed);
    const std::size_t until_wrap = std::min(bytes.size(), kCapacity - position % kCapacity);
    std::memcpy(bytes_.data() + position % kCapacity, bytes.data(), until_wrap);
    std::memcpy(bytes_.data(), bytes.data() + until_wrap, bytes.size() - until_wrap);
    written_.store(position + bytes.size());
    return bytes.size();
  }

  /// Fills `bytes`, which must be no more than is readable.
  void read(std::span<std::byte> bytes) {
    const std::uint64_t position = read_.load(std::memory_order_relaxed);
    const std::size_t until_wrap = std::min(bytes.size(), kCapacity - position % kCapacity);
    std::memcpy(bytes.data(), bytes_.data() + position % kCapacity, until_wrap);
    std::memcpy(bytes.data() + until_wrap, bytes_.data(), bytes.size() - until_wrap);
    read_.store(position + bytes.size());
  }

 private:
  alignas(kCacheLine) std::atomic<std::uint64_t> written_;
  alignas(kCacheLine) std::atomic<std::uint64_t> read_;
  alignas(kCacheLine) std::array<std::byte, kCapacity> bytes_{};
};

/// Tells the receiver that a frame is ready to be pulled.
struct FrameNotice {
  protocol::FrameHeader header;
  std::uint32_t source_slot = 0;
  std::array<std::uint32_t, 3> reserved{};
};
static_assert(sizeof(FrameNotice) * kMaxSlots == SharedPipe::kCapacity, "a notice for every credit must fit");

struct SharedBlock {
  struct End {
    /// Set by this end before it sleeps, and cleared by whoever wakes it.
    alignas(kCacheLine) std::atomic<std::uint32_t> asleep;
    SharedPipe inbox;
  };

  End sender;
  End receiver;
  SharedPipe notices;
  /// How many frames the receiver has finished reading.
  alignas(kCacheLine) std::atomic<std::uint64_t> pulled;
  /// Set by a sender that has given up the connection, before it uses its slots for other frames.
  std::atomic<std::uint32_t> withdrawn;
};

}  // namespace framewire
