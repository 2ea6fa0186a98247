#pragma once

#include "framewire/transform.h"

namespace framewire {

/// For a step that runs a user's kernel or function, which knows nothing of invalid pixels or of axes.
class UserCodeType : public TransformType {
 public:
  void change_invalid(const StepConfig& config, const FrameFormat& output, TextMap& attributes) const final;

 protected:
  static Key invalid_key();
  /// Whether its transform must apply imaging::mark_output().
  static bool marks_output(const StepConfig& config, const FrameFormat& output);
  /// Leaves only those that still hold for an array that the code makes.
  static void keep_attributes(const FrameFormat& input, const FrameFormat& output, TextMap& attributes);
};

}  // namespace framewire
