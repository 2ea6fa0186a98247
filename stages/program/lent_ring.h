#pragma once

#include <span>
#include <vector>

#include "framewire/device.h"
#include "framewire/stream.h"

namespace framewire {

/// The CUDA streams on which a program has queued work that touches a slot.
using StreamsAtWork = std::span<void* const>;

/// A ring whose slots a program borrows. It keeps the memory, since an array may outlive its stream.
class LentRing {
 public:
  LentRing(const Ring& ring, StreamInfo stream, Device& device);
  LentRing(const LentRing&) = delete;
  LentRing& operator=(const LentRing&) = delete;
  ~LentRing();

  const StreamInfo& stream() const { return stream_; }
  std::uint32_t slots() const { return ring_.slots(); }
  std::byte* slot(std::uint32_t index) const { return ring_.slot(index); }
  bool on_gpu() const { return ring_.memory() == Memory::gpu; }
  /// The node's GPU and a stream on it, wherever the ring is. -1 and null if it uses none.
  int gpu_index() const { return gpu_index_; }
  void* cuda_stream() const { return cuda_stream_; }

  /// Returns when a frame's bytes from `source` are in the slot.
  void copy_in(std::uint32_t index, const void* source) const;

  // Only while the stream runs, and one thread at a time.
  void note_work(std::uint32_t index, StreamsAtWork streams);
  bool work_is_done(std::uint32_t index);

 private:
  struct Fences {
    std::vector<std::unique_ptr<Fence>> made;
    std::size_t pending = 0;
  };

  Ring ring_;
  StreamInfo stream_;
  Gpu* gpu_;
  int gpu_index_ = -1;
  std::unique_ptr<Stream> own_stream_;
  void* cuda_stream_ = nullptr;
  std::vector<Fences> fences_;
};

}  // namespace framewire
