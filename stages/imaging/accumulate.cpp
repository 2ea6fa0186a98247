#include "stages/imaging/accumulate.h"

#include <fmt/core.h>

#include "framewire/keys.h"
#include "framewire/transform.h"
#include "stages/compute/transforms.h"
#include "stages/radar/noise.h"

namespace framewire::imaging {
namespace {

template <class Input>
class RunningSum final : public Transform {
 public:
  using Work = AccumulateWork<Input>;

  static std::size_t sum_bytes(const FrameFormat& input) {
    return Ring::stride_for(input.bytes() / sizeof(Input) * sizeof(typename Work::Sum));
  }

  static std::size_t bytes_for(const StepConfig& step) {
    const std::size_t counts = may_be_invalid(step.attributes) ? step.input.bytes() / sizeof(Input) : 0;
    return sum_bytes(step.input) + counts * sizeof(std::uint32_t);
  }

  RunningSum(const StepConfig& step, const Binding& binding, bool mean, Device& device)
      : sums_(allocate_on(device, bytes_for(step))),
        invalid_(may_be_invalid(step.attributes)
                     ? reinterpret_cast<Work::Counts*>(sums_.data() + sum_bytes(step.input))
                     : nullptr),
        validity_(step.attributes, step.input, device),
        packets_(packets_for(step.input.bytes() / sizeof(Input), Work::kValues)),
        mean_(mean),
        gives_floats_(traits_of(binding.output.value().dtype).kind == NumberKind::floating) {}

  void launch(const Launch& launch) override {
    Work work{packets_,
              sums_.as<typename Work::Sums>(),
              invalid_,
              validity_.in_frame(launch.frame.missing_bands),
              mean_,
              added_ > 0,
              !launch.frame.place.skip()};
    added_ += work.has_frame ? 1 : 0;
    work.is_last = *launch.passes;
    if (gives_floats_) work.divisor = mean_ ? added_ : 1;
    if (work.is_last) added_ = 0;
    Launch run = launch;
    if (!work.has_frame) run.frame.place.slot = 0;
    map_packets(work, run);
  }

 private:
  /// And after them the counts.
  Buffer sums_;
  Work::Counts* invalid_;
  StreamValidity validity_;
  std::uint32_t packets_;
  bool mean_;
  bool gives_floats_;
  std::uint32_t added_ = 0;
};

bool takes_mean(const StepGroup& steps) { return steps.front()->options.get<std::string>("mode") == "mean"; }

DType accumulated_type(const DTypeTraits& input, bool mean) {
  const bool is_double = input.kind == NumberKind::floating && input.component_bytes == 8;
  if (mean || input.complex || input.kind == NumberKind::floating)
    return find_dtype(NumberKind::floating, is_double ? 8 : 4, input.complex).value();
  if (input.component_bytes == 8)
    throw InputError(fmt::format("no integer is wide enough for sums of {}; use 'mode: mean'", input.name));
  return find_dtype(input.kind, input.component_bytes <= 2 ? 4 : 8, false).value();
}

class Accumulate final : public TransformType {
 public:
  std::string name() const override { return "accumulate"; }
  std::string summary() const override {
    return "One frame from every so many, with the ID and time of the last. At the stream's end, one from "
           "the rest. The field summed says how many each has.";
  }

  std::vector<Key> keys() const override {
    return {{"frames", kinds::integer(1, kMostFramesInASum),
             "How many. A sender's 'window' must be at least this.", "", true},
            {"mode", kinds::one_of({"sum", "mean"}),
             "A sum of real integers has 32 bits, or 64 if they have 32; anything else is floating.", "sum"}};
  }

  Binding bind(const StepGroup& steps, const FrameFormat& input) const override {
    return {
        .output = FrameFormat{input.shape, accumulated_type(traits_of(input.dtype), takes_mean(steps))},
        .constant_bytes = visit_component(
            input.dtype, [&]<class Input>(Input) { return RunningSum<Input>::bytes_for(*steps.front()); }),
        .gathers = static_cast<std::uint32_t>(steps.front()->options.get<std::int64_t>("frames"))};
  }

  void change_invalid(const StepConfig& /*config*/, const FrameFormat& output,
                      TextMap& attributes) const override {
    mark_invalid(attributes, output.dtype);
  }

  void change_attributes(const StepConfig& config, const FrameFormat& input,
                         TextMap& attributes) const override {
    radar::note_frames_summed(attributes, input, bind({&config}, input).gathers, takes_mean({&config}));
  }

  std::unique_ptr<Transform> make(const StepGroup& steps, const FrameFormat& input,
                                  Device& device) const override {
    return visit_component(input.dtype, [&]<class Input>(Input) -> std::unique_ptr<Transform> {
      return std::make_unique<RunningSum<Input>>(*steps.front(), bind(steps, input), takes_mean(steps),
                                                 device);
    });
  }
};

}  // namespace
}  // namespace framewire::imaging

namespace framewire {

void add_accumulate(Registry& registry) { registry.add(std::make_unique<imaging::Accumulate>()); }

}  // namespace framewire
