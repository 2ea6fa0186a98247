// Memory, and the device that a step runs on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "framewire/format.h"

namespace framewire {

enum class Memory : std::uint8_t { host, pinned, gpu };

inline const char* name_of(Memory memory) {
  if (memory == Memory::host) return "host";
  return memory == Memory::pinned ? "pinned" : "gpu";
}

/// As reports name it, to which pinned memory is the host's.
inline const char* side_of(Memory memory) { return memory == Memory::gpu ? "gpu" : "host"; }

/// Keeps something alive, and undoes it when dropped: a mapping, a pinning, an allocation.
using Ownership = std::shared_ptr<void>;

/// The owner of a block of memory.
class Buffer {
 public:
  Buffer() = default;
  Buffer(std::byte* data, std::size_t size, Memory memory, Ownership ownership, int share_fd = -1)
      : data_(data), size_(size), memory_(memory), share_fd_(share_fd), ownership_(std::move(ownership)) {}
  Buffer(Buffer&&) = default;
  Buffer& operator=(Buffer&&) = default;

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }
  Memory memory() const { return memory_; }
  /// The descriptor through which another process can map host memory, or -1.
  int share_fd() const { return share_fd_; }

  /// The same memory, for as long as this keeps it.
  Buffer borrowed() const { return {data_, size_, memory_, nullptr, share_fd_}; }
  /// The same memory, for as long as either keeps it.
  Buffer shared() const { return {data_, size_, memory_, ownership_, share_fd_}; }

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

 private:
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
  Memory memory_ = Memory::host;
  int share_fd_ = -1;
  Ownership ownership_;
};

/// Equal slots in one buffer.
class Ring {
 public:
  /// Slots are aligned for wide loads; small ones stay adjacent, so that their copies can merge.
  static constexpr std::size_t stride_for(std::size_t frame_bytes) { return (frame_bytes + 255) / 256 * 256; }

  /// A ring in GPU memory ends with these, so that a link can test its path while the slots hold frames.
  static constexpr std::size_t kSpareBytes = 8192;

  Ring() = default;
  Ring(Buffer buffer, std::size_t frame_bytes, std::uint32_t slots)
      : buffer_(std::move(buffer)),
        frame_bytes_(frame_bytes),
        stride_(stride_for(frame_bytes)),
        slots_(slots) {}

  /// A view whose frames are the same `bytes` of each of ours.
  Ring part(Range bytes) const {
    Ring view(buffer_.borrowed(), bytes.count, slots_);
    view.stride_ = stride_;
    view.start_ = start_ + bytes.first;
    view.partial_ = bytes.count < frame_bytes_;
    return view;
  }
  /// Whether the bytes between its frames are another's.
  bool partial() const { return partial_; }

  const Buffer& buffer() const { return buffer_; }
  Memory memory() const { return buffer_.memory(); }
  std::size_t frame_bytes() const { return frame_bytes_; }
  std::size_t stride() const { return stride_; }
  std::uint32_t slots() const { return slots_; }
  std::size_t offset_of(std::uint32_t slot) const { return start_ + slot * stride_; }
  std::byte* slot(std::uint32_t slot) const { return buffer_.data() + offset_of(slot); }

 private:
  Buffer buffer_;
  std::size_t frame_bytes_ = 0;
  std::size_t stride_ = 0;
  std::size_t start_ = 0;
  std::uint32_t slots_ = 0;
  bool partial_ = false;
};

class Gpu;

/// A point in a stream's work.
class Fence {
 public:
  virtual ~Fence() = default;
  /// Never blocks. Throws if the device has failed.
  virtual bool reached() = 0;
};

/// Work that runs in order. On the CPU it runs at once, on the calling thread.
class Stream {
 public:
  virtual ~Stream() = default;
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
  /// Moves `fence`, which the same device made, to behind all work so far.
  virtual void record(Fence& fence) = 0;
  virtual void synchronize() = 0;
  /// The cudaStream_t, or null on the CPU.
  virtual void* native() = 0;
};

/// Where steps run and frames live: the CPU or one CUDA GPU. Any thread may use it.
class Device {
 public:
  virtual ~Device() = default;

  /// "cpu" or "cuda:N".
  virtual std::string name() const = 0;
  /// Zeroed memory. If `shareable`, another process on this host can map it.
  virtual Buffer allocate(std::size_t bytes, Memory memory, bool shareable) = 0;
  virtual std::unique_ptr<Stream> make_stream() = 0;
  virtual std::unique_ptr<Fence> make_fence() = 0;
  /// What only a GPU can do, or null on the CPU.
  virtual Gpu* gpu() = 0;

  Ring allocate_ring(std::size_t frame_bytes, std::uint32_t slots, Memory memory, bool shareable = false) {
    const std::size_t spare = memory == Memory::gpu ? Ring::kSpareBytes : 0;
    return {allocate(Ring::stride_for(frame_bytes) * slots + spare, memory, shareable), frame_bytes, slots};
  }

  /// A copy that has finished on return. For set-up only.
  void copy_now(void* to, const void* from, std::size_t bytes) {
    const auto stream = make_stream();
    stream->copy(to, from, bytes);
    stream->synchronize();
  }
};

}  // namespace framewire
