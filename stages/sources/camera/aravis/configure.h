#pragma once

#include "framewire/source.h"
#include "stages/sources/camera/aravis/library.h"

namespace framewire::camera {

/// What a camera will send.
struct Image {
  gint64 rows = 0;
  gint64 columns = 0;
  ArvPixelFormat pixel_format = 0;
  /// The frame, and whatever the camera sends after it.
  std::size_t payload_bytes = 0;
  FrameFormat format;
};

/// Applies a camera step's keys. Throws a ConfigError with all that the camera refuses.
Image configure(ArvCamera* camera, const StepConfig& config);

}  // namespace framewire::camera
