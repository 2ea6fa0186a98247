#include "stages/imaging/convert.h"

#include <fmt/core.h>

#include <limits>

#include "framewire/keys.h"
#include "framewire/transform.h"
#include "stages/compute/transforms.h"
#include "stages/radar/noise.h"

namespace framewire::imaging {
namespace {

/// The doubles that `dtype` can hold, besides an invalid pixel's mark if it `marks`.
Interval range_of(DType dtype, bool marks) {
  return visit_component(dtype, [marks]<class T>(T) -> Interval {
    if (std::is_floating_point_v<T>) return {-HUGE_VAL, HUGE_VAL};
    const auto highest = static_cast<double>(std::numeric_limits<T>::max());
    return {static_cast<double>(std::numeric_limits<T>::lowest()),
            sizeof(T) == 8 ? std::nextafter(highest, 0.0) : highest - (marks ? 1 : 0)};
  });
}

class Convert final : public TransformType {
 public:
  std::string name() const override { return "convert"; }
  std::string summary() const override {
    return "clip(value * scale + offset) in another type. Integers are rounded, half to even, and saturate.";
  }

  std::vector<Key> keys() const override {
    return {{"dtype", kinds::dtype(),
             "The new type; by default the same. If pixels may be invalid, an integer keeps its maximum for "
             "them."},
            {"scale", kinds::number(), "Multiplies each value.", "1"},
            {"offset", kinds::number(), "Is added after that.", "0"},
            {"clip", kinds::interval(), "Keeps the result within these."}};
  }

  Binding bind(const StepGroup& steps, const FrameFormat& input) const override {
    const DType dtype = steps.front()->options.find<DType>("dtype").value_or(input.dtype);
    if (traits_of(dtype).complex != traits_of(input.dtype).complex) {
      throw KeyError("dtype",
                     fmt::format("{} cannot become {}; {}", name_of(input.dtype), name_of(dtype),
                                 traits_of(dtype).complex
                                     ? "the step 'iq' pairs real values"
                                     : "choose a complex type, or take the power with 'doppler' or 'psd'"));
    }
    return {.output = FrameFormat{input.shape, dtype}, .obeys_doorbell = true, .reentrant = true};
  }

  void change_invalid(const StepConfig& /*config*/, const FrameFormat& output,
                      TextMap& attributes) const override {
    mark_invalid(attributes, output.dtype);
  }

  void change_attributes(const StepConfig& config, const FrameFormat& input,
                         TextMap& attributes) const override {
    const Options& options = config.options;
    const DType output = options.find<DType>("dtype").value_or(input.dtype);
    radar::note_converted(attributes, input, output, options.get<double>("scale"),
                          options.get<double>("offset"));
  }

  std::unique_ptr<Transform> make(const StepGroup& steps, const FrameFormat& input,
                                  Device& device) const override {
    const Options& options = steps.front()->options;
    const DTypeTraits& output = traits_of(options.find<DType>("dtype").value_or(input.dtype));
    const bool marks = may_be_invalid(steps.front()->attributes);
    const Interval range = range_of(output.dtype, marks);
    const Interval clip = options.find<Interval>("clip").value_or(range);
    return visit_component(input.dtype, [&]<class Input>(Input) {
      using Work = ConvertWork<Input>;
      return make_checking_map(
          Work{packets_for(input.bytes() / sizeof(Input), Work::kValues), options.get<double>("scale"),
               options.get<double>("offset"), std::clamp(clip.low, range.low, range.high),
               std::clamp(clip.high, range.low, range.high), output.kind,
               static_cast<std::uint32_t>(output.component_bytes), marks, mark_for(output.dtype)},
          StreamValidity(steps.front()->attributes, input, device));
    });
  }
};

}  // namespace
}  // namespace framewire::imaging

namespace framewire {

void add_convert(Registry& registry) { registry.add(std::make_unique<imaging::Convert>()); }

}  // namespace framewire
