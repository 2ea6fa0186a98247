#include "stages/user_code.h"

#include "framewire/invalid_pixels.h"
#include "stages/radar/noise.h"

namespace framewire {

Key UserCodeType::invalid_key() {
  return {"invalid", kinds::one_of({"auto", "none"}),
          "auto keeps invalid pixels so in an output of the same shape. none is for code that moves or mends "
          "them.",
          "auto"};
}

bool UserCodeType::marks_output(const StepConfig& config, const FrameFormat& output) {
  return config.options.get<std::string>("invalid") == "auto" && output.shape == config.input.shape &&
         traits_of(output.dtype).complex == traits_of(config.input.dtype).complex &&
         InvalidRule::find(config.attributes).has_numbers();
}

void UserCodeType::change_invalid(const StepConfig& config, const FrameFormat& output,
                                  TextMap& attributes) const {
  if (marks_output(config, output)) return InvalidRule::marks_of(output.dtype).store(attributes);
  if (config.options.get<std::string>("invalid") == "none")
    replace_invalid(attributes, {.nan = may_be_invalid(attributes)});
  TransformType::change_invalid(config, output, attributes);
}

void UserCodeType::keep_attributes(const FrameFormat& input, const FrameFormat& output, TextMap& attributes) {
  radar::forget_zero(attributes);
  if (output.rows() != input.rows()) Axis::set(attributes, Axis::Of::rows, std::nullopt);
  if (output.columns() != input.columns()) Axis::set(attributes, Axis::Of::columns, std::nullopt);
}

}  // namespace framewire
