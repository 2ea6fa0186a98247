#pragma once

#include "stages/sources/camera/aravis/library.h"
#include "stages/sources/camera/camera.h"

namespace framewire::camera {

/// Sets a GenICam feature of any type from text. Throws an InputError that says what the camera would take.
void set_feature(ArvCamera* camera, const Feature& feature);

bool has_feature(ArvCamera* camera, const std::string& name);

/// Throws an InputError unless `value` is within the bounds that the camera has for `what`.
void require_within(const std::string& what, double value, double lowest, double highest);

}  // namespace framewire::camera
