// What a transform is given for one frame. CUDA code includes this.
#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define FRAMEWIRE_ANY_DEVICE __host__ __device__
#else
#define FRAMEWIRE_ANY_DEVICE
#endif

#ifdef __CUDA_ARCH__
#define FRAMEWIRE_UNROLL _Pragma("unroll")
#else
#define FRAMEWIRE_UNROLL
#endif

namespace framewire {

/// A transform is launched on at most so many streams: enough for a copy in, a kernel and a copy out to
/// overlap.
inline constexpr std::size_t kMaxStreams = 4;

/// Which slot of the source's ring holds a frame, and which lane its intermediates.
struct alignas(8) FramePlace {
  static constexpr std::uint32_t kSkip = 0xffffffff;

  std::uint32_t slot = kSkip;
  std::uint32_t lane = 0;

  /// There is no frame, and the launch must change nothing.
  FRAMEWIRE_ANY_DEVICE bool skip() const { return slot == kSkip; }
};

/// Written for a launch that was queued ahead, before its doorbell is rung.
struct Descriptor {
  FramePlace place;
  std::uint64_t id = 0;
  /// FrameStamp::missing_bands.
  std::uint32_t missing_bands = 0;
  /// Below 1 for a sum that has only that share of its frames, as a stream's last may.
  float fullness = 1;
};

/// A buffer, for any frame.
struct Operand {
  std::byte* base = nullptr;
  std::size_t slot_stride = 0;
  std::size_t lane_stride = 0;

  template <class T>
  FRAMEWIRE_ANY_DEVICE T* at(FramePlace place) const {
    return reinterpret_cast<T*>(base + place.slot * slot_stride + place.lane * lane_stride);
  }

  /// The rest of it, past its first `bytes`.
  Operand after(std::size_t bytes) const { return {base + bytes, slot_stride, lane_stride}; }
};

struct Launch {
  Operand input;
  Operand output;
  /// In host memory that the device can write.
  Operand result;
  /// Zero at first, and then as the lane's last launch left it.
  Operand scratch;
  Descriptor frame;
  /// If set, the frame is not known yet: the kernel must read this in place of `frame`.
  const Descriptor* doorbell = nullptr;
  /// The cudaStream_t, or null on the CPU.
  void* stream = nullptr;
};

}  // namespace framewire
