// What a transform is given for one frame. CUDA code includes this.
#pragma once

#include <cstddef>
#include <cstdint>

#include "framewire/any_device.h"

namespace framewire {

class Number;
struct FrameStamp;

/// A transform is launched on at most so many streams: enough for a copy in, a kernel and a copy out to
/// overlap.
inline constexpr std::size_t kMaxStreams = 4;

inline constexpr std::size_t kMostSecondInputs = 2;
inline constexpr std::size_t kMostNamedOutputs = 3;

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
  /// The field of that name, or 0.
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
  /// In host memory that the device can write. It is the input of the step's finisher.
  Operand result;
  /// Zero at first, and then as the lane's last launch left it.
  Operand scratch;
  Descriptor frame;
  /// If set, the frame is not known yet: the kernel must read this in place of `frame`.
  const Descriptor* doorbell = nullptr;
  /// The cudaStream_t, or null on the CPU.
  void* stream = nullptr;

  // NOLINTBEGIN(*-avoid-c-arrays): std::array has no device functions
  /// As in StepConfig::second_inputs and Binding::outputs. Tables are in host memory that the device can
  /// reach.
  Operand second_inputs[kMostSecondInputs];
  Operand outputs[kMostNamedOutputs];
  // NOLINTEND(*-avoid-c-arrays)

  // The rest is for code on the host, and lasts until the launch is done.
  /// With StepConfig::fields. On a GPU it is null, unless the step names a field.
  const FrameStamp* stamp = nullptr;
  /// To be set: one for each of Binding::figures.
  Number* figures = nullptr;
  /// Whether the steps after it get this frame. One that vetoes sets it. One that gathers is told, and has an
  /// output if so.
  bool* passes = nullptr;
  /// To be set, for an `output` whose length varies.
  std::uint32_t* output_bytes = nullptr;
};

#ifdef __CUDACC__
/// Where this launch's frame is. Every thread of the block must call it, and return if it says to skip.
__device__ inline FramePlace place_of(const Launch& launch) {
  if (launch.doorbell == nullptr) return launch.frame.place;
  // The descriptor is in host memory, a microsecond away, so one thread reads it for the block.
  __shared__ std::uint64_t word;
  if (threadIdx.x == 0) word = *reinterpret_cast<const volatile std::uint64_t*>(&launch.doorbell->place);
  __syncthreads();
  return {static_cast<std::uint32_t>(word), static_cast<std::uint32_t>(word >> 32)};
}
#endif

}  // namespace framewire
