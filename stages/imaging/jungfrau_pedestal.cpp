#include "stages/imaging/jungfrau_pedestal.h"

#include "framewire/keys.h"
#include "stages/compute/transforms.h"
#include "stages/imaging/accumulate.h"
#include "stages/imaging/jungfrau_maps.h"

namespace framewire::imaging {
namespace {

class RunningPedestal final : public Transform {
 public:
  static std::size_t bytes_for(const FrameFormat& input) {
    return kGains * input.elements() * sizeof(PedestalWork::Tally);
  }

  RunningPedestal(const StepConfig& step, Device& device)
      : tallies_(allocate_on(device, bytes_for(step.input))),
        validity_(step.attributes, step.input, device),
        pixels_(static_cast<std::uint32_t>(step.input.elements())) {}

  void launch(const Launch& launch) override {
    const PedestalWork work{pixels_, tallies_.as<PedestalWork::Tally>(),
                            validity_.in_frame(launch.frame.missing_bands), !launch.frame.place.skip(),
                            *launch.passes};
    Launch run = launch;
    if (!work.has_frame) run.frame.place.slot = 0;
    map_packets(work, run);
  }

 private:
  Buffer tallies_;
  StreamValidity validity_;
  std::uint32_t pixels_;
};

class JungfrauPedestal final : public TransformType {
 public:
  std::string name() const override { return "jungfrau_pedestal"; }
  std::string summary() const override {
    return "The 'pedestal' for jungfrau, from a stream of dark frames: f32 [3, rows, columns], each pixel's "
           "mean ADC value in G0, G1 and G2, or NaN for a gain that it never had.";
  }

  std::vector<Key> keys() const override {
    return {
        {"frames", kinds::integer(1, kMostFramesInASum),
         "One comes of so many, and at the stream's end of the rest. A sender's 'window' must be at least "
         "this.",
         std::to_string(kMostFramesInASum)}};
  }

  Binding bind(const StepGroup& steps, const FrameFormat& input) const override {
    require_words(input);
    return {.output = FrameFormat{{kGains, input.rows(), input.columns()}, DType::f32},
            .constant_bytes = RunningPedestal::bytes_for(input),
            .gathers = static_cast<std::uint32_t>(steps.front()->options.get<std::int64_t>("frames"))};
  }

  void change_invalid(const StepConfig& /*config*/, const FrameFormat& output,
                      TextMap& attributes) const override {
    replace_invalid(attributes, InvalidRule::marks_of(output.dtype));
  }

  std::unique_ptr<Transform> make(const StepGroup& steps, const FrameFormat& /*input*/,
                                  Device& device) const override {
    return std::make_unique<RunningPedestal>(*steps.front(), device);
  }
};

}  // namespace
}  // namespace framewire::imaging

namespace framewire {

void add_jungfrau_pedestal(Registry& registry) {
  registry.add(std::make_unique<imaging::JungfrauPedestal>());
}

}  // namespace framewire
