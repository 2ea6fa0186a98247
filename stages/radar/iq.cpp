#include <fmt/core.h>

#include "framewire/keys.h"
#include "stages/attribute_names.h"
#include "stages/radar/noise.h"
#include "stages/radar/noise_model.h"
#include "stages/radar/radar_step.h"

namespace framewire::radar {
namespace {

class Iq final : public RadarStep {
 public:
  std::string name() const override { return "iq"; }
  std::string summary() const override {
    return "Turns a converter's words into cf32 samples. A row of real values gives half as many.";
  }
  Phase phase() const override { return Phase::decode; }

  std::vector<Key> keys() const override {
    return {{"layout", kinds::one_of({"iqiq", "iiqq", "planar"}),
             "I and Q in turn; two I and then two Q, as from TI's capture cards; or all of a row's I and "
             "then its Q.",
             "iqiq"},
            {"swap", kinds::boolean(), "Q comes first.", "false"},
            {"offset", kinds::or_auto(kinds::number()),
             "Is subtracted from I and Q. auto is the stream's zero: 0 for signed words, 127.5 for unsigned "
             "bytes, and else "
             "half the range.",
             "auto"}};
  }

  void extend(RadarPass& pass, const StepConfig& config) const override {
    pass.centre(config.attributes);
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
    if (const auto offset = config.options.find<double>("offset")) pass.zero = ZeroLevel{*offset};
  }

  void change_attributes(const StepConfig& /*config*/, const FrameFormat& input,
                         TextMap& attributes) const override {
    const auto words = number_in(attributes, kFirstColumnAttribute);
    if (words && !traits_of(input.dtype).complex) set_number(attributes, kFirstColumnAttribute, *words / 2);
    forget_zero(attributes);
    Noise noise = Noise::of_samples(attributes, input);
    if (!traits_of(input.dtype).complex) noise.real = false;
    noise.store(attributes);
  }
};

}  // namespace
}  // namespace framewire::radar

namespace framewire {

void add_iq(Registry& registry) { registry.add(std::make_unique<radar::Iq>()); }

}  // namespace framewire
