#pragma once

#include <memory>

#include "pipeline/device/device.h"
#include "pipeline/frame/invalid_pixels.h"
#include "pipeline/step/validity.h"

namespace framewire {

/// kInvalidMark, for one component of that type.
inline AnyPixel mark_for(DType dtype) {
  return visit_component(dtype, []<class Pixel>(Pixel) { return AnyPixel::of(kInvalidMark<Pixel>); });
}

/// What a stream's attributes say of its invalid pixels, made ready for frames in one kind of memory.
class StreamValidity {
 public:
  StreamValidity(const TextMap& attributes, const FrameFormat& format, Device& device, Memory memory);
  /// For frames where `device` computes.
  StreamValidity(const TextMap& attributes, const FrameFormat& format, Device& device)
      : StreamValidity(attributes, format, device, device.gpu() != nullptr ? Memory::gpu : Memory::host) {}

  /// What it allocates.
  static std::size_t bytes_for(const TextMap& attributes, const FrameFormat& format);

  /// It holds for as long as this does.
  Validity in_frame(std::uint32_t missing_bands) const {
    Validity validity = validity_;
    validity.missing_bands = missing_bands;
    if (missing_bands == 0) validity.span_count = 0;
    return validity;
  }

 private:
  Validity validity_;
  /// Shared, so that a function can hold a copy.
  std::shared_ptr<Buffer> places_;
};

}  // namespace framewire
