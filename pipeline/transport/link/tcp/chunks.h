#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "pipeline/base/core/range_set.h"
#include "pipeline/base/core/trace.h"
#include "pipeline/transport/link/link.h"

namespace framewire {

/// Precedes each piece of a frame on a TCP connection.
struct ChunkHeader {
  protocol::FrameHeader frame;
  std::uint32_t offset = 0;
  std::uint32_t length = 0;
};
static_assert(sizeof(ChunkHeader) == 56);

/// With ChecksumKind::xxh3 each chunk is followed by a share of its frame's checksum. So it can be summed
/// after the socket's copy has brought it into the cache.
enum class ChunkSums : std::uint8_t { none, carried, taken_here };

/// Cuts frames into chunks for whichever connection's thread is free.
class ChunkSender {
 public:
  explicit ChunkSender(std::size_t connections) : connections_(connections) {}

  /// Before any frame.
  void set(ChunkSums sums) { sums_ = sums; }
  void add(const protocol::FrameHeader& header, const std::byte* data);
  /// Blocks for a chunk and sends it. Returns whether that completed a frame; throws LinkLost once closed.
  bool send_next(int fd);
  /// Adds the credits of frames that are wholly sent.
  void collect(std::vector<std::uint64_t>& written);
  void close();
  double busy_seconds() const;

 private:
  struct Frame {
    protocol::FrameHeader header;
    const std::byte* data;
    std::uint32_t chunk_bytes;
    TraceRange trace;
    std::uint32_t handed_out = 0;
    std::uint32_t sent = 0;
  };

  std::uint32_t chunk_bytes_for(std::size_t length) const;

  std::size_t connections_;
  ChunkSums sums_ = ChunkSums::none;
  mutable std::mutex mutex_;
  std::condition_variable work_;
  std::deque<Frame> frames_;
  /// How many of `frames_` are wholly handed out.
  std::size_t handed_out_ = 0;
  /// Of the chunks that are not wholly sent.
  std::size_t unsent_bytes_ = 0;
  bool closed_ = false;
  BusyClock busy_;
};

/// Puts chunks from several connections' threads together in their slots.
class ChunkReceiver {
 public:
  /// Before any credit.
  void set(ChunkSums sums) { sums_ = sums; }
  void open(std::uint64_t epoch, const protocol::Credit& credit, std::byte* slot);
  /// No chunk will come for the credit.
  void close(std::uint64_t credit);
  /// Blocks for a chunk and stores it. Returns whether that completed a frame.
  bool receive_next(int fd);
  /// Adds the frames that are whole, in credit order, and what else has happened since the last call.
  void collect(LinkEvents& events);
  double busy_seconds() const;

 private:
  struct Frame {
    protocol::FrameHeader header;
    std::byte* slot;
    TraceRange trace{};
    RangeSet claimed{};
    std::uint32_t received = 0;
    /// The shares that followed its chunks, less what was summed here.
    std::uint64_t sum = 0;
    bool returned = false;
  };

  Frame& claim(const ChunkHeader& chunk);

  ChunkSums sums_ = ChunkSums::none;
  std::atomic<bool> progressed_{false};
  mutable std::mutex mutex_;
  std::deque<Frame> frames_;
  std::optional<std::uint64_t> newest_landed_;
  BusyClock busy_;
};

}  // namespace framewire
