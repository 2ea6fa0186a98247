#include "stages/radar/radar_step.h"

#include "framewire/invalid_pixels.h"
#include "stages/compute/fusion.h"

namespace framewire::radar {
namespace {

bool can_follow(const StepGroup& steps, const StepConfig& step) {
  using enum RadarStep::Phase;
  const auto* next = dynamic_cast<const RadarStep*>(step.type);
  return next != nullptr && std::ranges::all_of(steps, [next](const StepConfig* earlier) {
           const auto* type = dynamic_cast<const RadarStep*>(earlier->type);
           if (type == nullptr) return false;
           if (next->phase() == density) return type->phase() == decode;
           return type->phase() < next->phase() || (type->phase() == rows && next->phase() == cancel);
         });
}

}  // namespace

RadarPass RadarStep::pass_for(const StepGroup& steps, const FrameFormat& input) {
  RadarPass pass(input);
  for (const StepConfig* step : steps) static_cast<const RadarStep&>(*step->type).extend(pass, *step);
  if (pass.zero) pass.zero->require_one();
  return pass;
}

std::unique_ptr<Transform> RadarStep::make(const StepGroup& steps, const FrameFormat& input,
                                           Device& device) const {
  const RadarPass pass = pass_for(steps, input);
  // As silence they cost a little signal. As NaN they would cost the whole map.
  return imaging::shield_input(pass.make(device), pass.bind(), *steps.front(),
                               pass.zero.value_or(ZeroLevel{}).whole, device);
}

void RadarStep::change_invalid(const StepConfig& /*config*/, const FrameFormat& /*output*/,
                               TextMap& attributes) const {
  replace_invalid(attributes, {.nan = InvalidRule::find(attributes).nan});
}

}  // namespace framewire::radar

namespace framewire {

void add_radar_fusion(Registry& registry) { registry.add(join_chains(radar::can_follow)); }

}  // namespace framewire
