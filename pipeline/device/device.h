#pragma once

#include <memory>
#include <string>

#include "pipeline/device/buffer.h"
#include "pipeline/device/host_memory.h"

namespace framewire {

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

std::unique_ptr<Device> open_cpu(const HostMemoryPolicy& policy = {});

}  // namespace framewire
