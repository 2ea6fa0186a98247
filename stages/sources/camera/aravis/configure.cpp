#include "stages/sources/camera/aravis/configure.h"

#include <fmt/core.h>

#include "pipeline/engine/step/problems.h"
#include "stages/sources/camera/aravis/features.h"
#include "stages/sources/camera/pixel_layout.h"

namespace framewire::camera {
namespace {

void set_span(ArvCamera* camera, const std::string& offset, const std::string& size, Range span) {
  // The offset that it has now may leave no room for the new size.
  if (has_feature(camera, offset)) set_feature(camera, {offset, "0"});
  set_feature(camera, {size, std::to_string(span.count)});
  if (span.first > 0) set_feature(camera, {offset, std::to_string(span.first)});
}

void set_exposure(ArvCamera* camera, double microseconds) {
  if (checked(aravis().arv_camera_is_exposure_time_available, camera) == FALSE)
    throw InputError("the camera has no exposure time to set; remove this, and use 'features'");
  if (has_feature(camera, "ExposureAuto")) set_feature(camera, {"ExposureAuto", "Off"});
  double lowest = 0;
  double highest = 0;
  checked(aravis().arv_camera_get_exposure_time_bounds, camera, &lowest, &highest);
  require_within("the camera", microseconds, lowest, highest);
  checked(aravis().arv_camera_set_exposure_time, camera, microseconds);
}

void set_rate(ArvCamera* camera, double rate) {
  if (checked(aravis().arv_camera_is_frame_rate_available, camera) == FALSE)
    throw InputError("the camera has no frame rate to set; remove this, and use 'features'");
  double lowest = 0;
  double highest = 0;
  checked(aravis().arv_camera_get_frame_rate_bounds, camera, &lowest, &highest);
  // Aravis would take the nearest bound, and say nothing.
  require_within("with this region and exposure, the camera", rate, lowest, highest);
  checked(aravis().arv_camera_set_frame_rate, camera, rate);
}

Image read_image(ArvCamera* camera) {
  Image image{.rows = checked(aravis().arv_camera_get_integer, camera, "Height"),
              .columns = checked(aravis().arv_camera_get_integer, camera, "Width"),
              .pixel_format = checked(aravis().arv_camera_get_pixel_format, camera),
              .payload_bytes = checked(aravis().arv_camera_get_payload, camera)};
  const std::string pixel_format = text_of(checked(aravis().arv_camera_get_pixel_format_as_string, camera));
  const std::uint32_t bits = ARV_PIXEL_FORMAT_BIT_PER_PIXEL(image.pixel_format);
  const auto named = PixelLayout::named(pixel_format);
  image.format =
      (named && named->bits == bits ? *named : PixelLayout{bits}).frame_of(image.rows, image.columns);
  image.format.validate();
  if (image.payload_bytes < image.format.bytes() ||
      image.payload_bytes > Ring::stride_for(image.format.bytes())) {
    throw InputError(fmt::format(
        "the camera sends {} bytes a frame, and {} x {} pixels of {} take {}; in 'features', turn "
        "off what it adds or compresses, as with ChunkModeActive: false",
        image.payload_bytes, image.rows, image.columns, pixel_format, image.format.bytes()));
  }
  return image;
}

}  // namespace

Image configure(ArvCamera* camera, const StepConfig& config) {
  const Options& keys = config.options;
  Problems problems;
  const auto apply = [&](const std::string& key, const auto& set) {
    if (keys.given(key)) check_step(config, problems, [&] { blaming_key(key, set); });
  };
  check_step(config, problems, [&] {
    if (has_feature(camera, "AcquisitionMode")) set_feature(camera, {"AcquisitionMode", "Continuous"});
  });
  // Each of these can change what the later ones may be.
  for (const Feature& feature : keys.find<std::vector<Feature>>("features").value_or(std::vector<Feature>{}))
    apply("features", [&] { set_feature(camera, feature); });
  apply("pixel_format", [&] { set_feature(camera, {"PixelFormat", keys.get<std::string>("pixel_format")}); });
  apply("rows", [&] { set_span(camera, "OffsetY", "Height", keys.get<Range>("rows")); });
  apply("columns", [&] { set_span(camera, "OffsetX", "Width", keys.get<Range>("columns")); });
  apply("exposure_us", [&] { set_exposure(camera, keys.get<double>("exposure_us")); });
  apply("rate", [&] { set_rate(camera, keys.get<double>("rate")); });

  Image image;
  if (problems.count() == 0) check_step(config, problems, [&] { image = read_image(camera); });
  problems.throw_if_any();
  return image;
}

}  // namespace framewire::camera
