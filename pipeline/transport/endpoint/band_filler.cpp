#include "pipeline/transport/endpoint/band_filler.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "pipeline/base/core/limits.h"

namespace framewire {
namespace {

template <class Component>
Component nearest(double value) {
  using Limits = std::numeric_limits<Component>;
  if (std::isnan(value)) return Limits::quiet_NaN();
  if (value <= static_cast<double>(Limits::lowest())) return Limits::lowest();
  return value >= static_cast<double>(Limits::max()) ? Limits::max() : static_cast<Component>(value);
}

}  // namespace

BandFiller::BandFiller(const Ring& ring, DType dtype, double value, Device& device) : ring_(ring) {
  pattern_ = device.allocate(std::min(ring.frame_bytes(), 4 * kMiB), Memory::host, false);
  visit_component(dtype, [&]<class Component>(Component) {
    std::fill_n(pattern_.as<Component>(), pattern_.size() / sizeof(Component), nearest<Component>(value));
  });
  if (ring.memory() != Memory::gpu) return;
  Buffer on_gpu = device.allocate(pattern_.size(), Memory::gpu, false);
  device.copy_now(on_gpu.data(), pattern_.data(), pattern_.size());
  pattern_ = std::move(on_gpu);
  stream_ = device.make_stream();
}

void BandFiller::fill(std::uint32_t slot, Range bytes) {
  for (std::uint64_t at = bytes.first; at < bytes.end(); at += pattern_.size()) {
    const std::size_t count = std::min(pattern_.size(), bytes.end() - at);
    if (stream_) {
      stream_->copy(ring_.slot(slot) + at, pattern_.data(), count);
    } else {
      std::memcpy(ring_.slot(slot) + at, pattern_.data(), count);
    }
  }
  if (stream_) stream_->synchronize();
}

}  // namespace framewire
