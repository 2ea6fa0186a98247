#include <fmt/core.h>

#include "framewire/keys.h"
#include "stages/radar/noise.h"
#include "stages/radar/noise_model.h"
#include "stages/radar/radar_step.h"

namespace framewire::radar {
namespace {

class Mti final : public RadarStep {
 public:
  std::string name() const override { return "mti"; }
  std::string summary() const override { return "Removes what stands still from pulse to pulse, as cf32."; }
  Phase phase() const override { return Phase::cancel; }

  std::vector<Key> keys() const override {
    return {{"mode", kinds::named<std::uint32_t>({{"two_pulse", 1}, {"three_pulse", 2}, {"mean", 0}}),
             "The difference of successive rows, one row fewer; the difference of those, two fewer; or each "
             "column less its mean.",
             "two_pulse"}};
  }

  void extend(RadarPass& pass, const StepConfig& config) const override {
    pass.centre(config.attributes);
    const std::uint32_t differences = config.options.get<std::uint32_t>("mode");
    if (pass.layout.rows <= std::max(differences, 1U)) {
      throw KeyError("mode",
                     fmt::format("leaves nothing of frames of {} pulses; put more in the source's 'shape'",
                                 pass.layout.rows));
    }
    pass.layout.differences = differences;
    pass.subtracts_mean = differences == 0;
    pass.output.shape[pass.output.shape.size() - 2] -= differences;
  }

  void change_attributes(const StepConfig& config, const FrameFormat& input,
                         TextMap& attributes) const override {
    forget_zero(attributes);
    Noise noise = Noise::of_samples(attributes, input);
    if (noise.rows.length > 0) noise.rows = {};
    const std::uint32_t differences = config.options.get<std::uint32_t>("mode");
    noise.rows.differences += differences;
    if (differences == 0) noise.rows.mean_of = static_cast<std::int64_t>(input.rows());
    noise.store(attributes);
  }
};

}  // namespace
}  // namespace framewire::radar

namespace framewire {

void add_mti(Registry& registry) { registry.add(std::make_unique<radar::Mti>()); }

}  // namespace framewire
