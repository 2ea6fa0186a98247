#include <fmt/core.h>

#include "pipeline/step/kinds.h"
#include "stages/attribute_names.h"
#include "stages/builtin_steps.h"
#include "stages/radar/radar_step.h"

namespace framewire::radar {
namespace {

/// An RTL-SDR's zero lies between two codes; wider converters use offset binary proper.
double usual_zero(const DTypeTraits& type) {
  if (type.kind != NumberKind::unsigned_integer) return 0;
  return type.component_bytes == 1 ? 127.5
                                   : static_cast<double>(std::uint64_t{1} << (8 * type.component_bytes - 1));
}

class Iq final : public RadarStep {
 public:
  std::string name() const override { return "iq"; }
  std::string summary() const override {
    return "Turns a converter's words into cf32 samples. A row of real values gives half as many.";
  }
  Part part() const override { return Part::decode; }

  std::vector<Key> keys() const override {
    return {{"layout", kinds::one_of({"iqiq", "iiqq", "planar"}),
             "I and Q in turn; two I and then two Q, as from TI's capture cards; or all of a row's I and "
             "then its Q.",
             "iqiq"},
            {"swap", kinds::boolean(), "Q comes first.", "false"},
            {"offset", kinds::or_auto(kinds::number()),
             "Is subtracted from I and Q. auto is 0 for signed words, 127.5 for unsigned bytes, and else "
             "half the range.",
             "auto"}};
  }

  void extend(RadarPass& pass, const StepConfig& config) const override {
    SampleLayout& layout = pass.layout;
    const auto& order = config.options.get<std::string>("layout");
    const std::uint32_t group = order == "iiqq" ? 4 : 2;
    if (layout.row_components % group != 0) {
      throw KeyError(
          "layout",
          fmt::format(
              "{} needs rows of a multiple of {} words, and these have {}; check the source's 'shape'", order,
              group, layout.row_components));
    }
    pass.output.shape.back() = layout.length = layout.row_components / 2;
    layout.run = order == "planar" ? layout.length : group / 2;
    layout.swapped = config.options.get<bool>("swap");
    layout.zero = static_cast<float>(
        config.options.find<double>("offset").value_or(usual_zero(traits_of(pass.input.dtype))));
  }

  void change_attributes(const StepConfig& /*config*/, const FrameFormat& input,
                         TextMap& attributes) const override {
    const auto words = number_in(attributes, kFirstColumnAttribute);
    if (words && !traits_of(input.dtype).complex) set_number(attributes, kFirstColumnAttribute, *words / 2);
  }
};

}  // namespace
}  // namespace framewire::radar

void framewire::add_iq(Registry& registry) { registry.add(std::make_unique<radar::Iq>()); }
