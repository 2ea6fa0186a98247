#pragma once

#include "stages/imaging/shield.h"
#include "stages/radar/radar_pass.h"

namespace framewire::radar {

/// A step that is one part of a RadarPass.
class RadarStep : public TransformType {
 public:
  enum class Phase : std::uint8_t { decode, cancel, rows, columns, density };

  virtual Phase phase() const = 0;
  virtual void extend(RadarPass& pass, const StepConfig& config) const = 0;

  Binding bind(const StepGroup& steps, const FrameFormat& input) const final {
    return imaging::with_room_to_shield(pass_for(steps, input).bind(), *steps.front());
  }
  std::unique_ptr<Transform> make(const StepGroup& steps, const FrameFormat& input,
                                  Device& device) const final;
  void change_invalid(const StepConfig& config, const FrameFormat& output, TextMap& attributes) const final;

 protected:
  static RadarPass pass_for(const StepGroup& steps, const FrameFormat& input);
};

}  // namespace framewire::radar
