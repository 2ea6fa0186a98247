// Small parts that most transforms are made of.
#pragma once

#include <functional>
#include <vector>

#include "framewire/invalid_pixels.h"
#include "framewire/transform.h"
#include "pipeline/base/device/gpu.h"
#include "stages/compute/packet_map.h"

namespace framewire {

/// 0 for the CPU.
inline unsigned multiprocessors_of(Device& device) {
  return device.gpu() != nullptr ? static_cast<unsigned>(device.gpu()->properties().multiprocessors) : 0;
}

/// Zeroed memory where `device` computes, padded as a slot is.
inline Buffer allocate_on(Device& device, std::size_t bytes) {
  return device.allocate(Ring::stride_for(bytes), device.gpu() != nullptr ? Memory::gpu : Memory::host,
                         false);
}

/// A copy of `values` where `device` computes, or no buffer for none.
template <class T>
Buffer upload(const std::vector<T>& values, Device& device) {
  if (values.empty()) return {};
  Buffer buffer = allocate_on(device, values.size() * sizeof(T));
  device.copy_now(buffer.data(), values.data(), values.size() * sizeof(T));
  return buffer;
}

/// A transform that is one function, and the constants that this points into.
class FunctionTransform final : public Transform {
 public:
  using Function = std::function<void(const Launch&)>;

  explicit FunctionTransform(Function function, std::vector<Buffer> constants = {})
      : function_(std::move(function)), constants_(std::move(constants)) {}

  void launch(const Launch& launch) override { function_(launch); }

 private:
  Function function_;
  std::vector<Buffer> constants_;
};

template <class Work>
std::unique_ptr<Transform> make_packet_map(const Work& work, std::vector<Buffer> constants = {}) {
  return std::make_unique<FunctionTransform>([work](const Launch& launch) { map_packets(work, launch); },
                                             std::move(constants));
}

/// For work with a member `validity`, which is set for each frame.
template <class Work>
std::unique_ptr<Transform> make_checking_map(const Work& work, StreamValidity validity) {
  return std::make_unique<FunctionTransform>([work, validity = std::move(validity)](const Launch& launch) {
    Work own = work;
    own.validity = validity.in_frame(launch.frame.missing_bands);
    map_packets(own, launch);
  });
}

}  // namespace framewire
