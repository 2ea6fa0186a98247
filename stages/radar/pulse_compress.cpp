#include <algorithm>

#include "stages/attribute_names.h"
#include "stages/imaging/calibration_map.h"
#include "stages/radar/axes.h"
#include "stages/radar/noise.h"
#include "stages/radar/noise_model.h"
#include "stages/radar/radar_step.h"
#include "stages/radar/reflections.h"
#include "stages/radar/waveform.h"
#include "stages/radar/window.h"

namespace framewire::radar {
namespace {

class PulseCompress final : public RadarStep {
 public:
  std::string name() const override { return "pulse_compress"; }
  std::string summary() const override {
    return "Correlates each row of N samples with a waveform of L, and keeps the N - L + 1 valid ones, as "
           "cf32.";
  }
  Phase phase() const override { return Phase::rows; }

  std::vector<Key> keys() const override {
    return {{"waveform", Waveform::kind(), "The transmitted pulse.", "", true},
            window_key("Tapers the waveform.")};
  }

  std::vector<FileUse> files(const StepConfig& config, const StreamInfo* /*stream*/) const override {
    return Waveform::files_of(config.options);
  }

  void check_input(const StepConfig& config, const FileUse& /*file*/) const override {
    imaging::open_finished(*config.options.get<Waveform>("waveform").file());
  }

  TextMap map_hashes(const StepConfig& config) const override {
    const FrameFileSpec* file = config.options.get<Waveform>("waveform").file();
    if (file == nullptr) return {};
    return {{"waveform", blaming_key("waveform", [&] { return imaging::hash_of_map(*file); })}};
  }

  void extend(RadarPass& pass, const StepConfig& config) const override {
    pass.centre(config.attributes);
    pass.transforms_rows = true;
    pass.waveform = blaming_key("waveform", [&] {
      return config.options.get<Waveform>("waveform").samples(config.attributes, pass.layout.length);
    });
    const std::vector<float> window = window_of(config.options, pass.waveform.size());
    for (std::size_t i = 0; i < window.size(); ++i) pass.waveform[i] = pass.waveform[i] * window[i];
    pass.output.shape.back() = pass.layout.length - pass.waveform.size() + 1;
  }

  void change_attributes(const StepConfig& config, const FrameFormat& input,
                         TextMap& attributes) const override {
    const std::vector<Complex> waveform = pass_for({&config}, input).waveform;
    forget_zero(attributes);
    Noise noise = Noise::of_samples(attributes, input);
    const bool was_real = noise.real && noise.columns.length == 0;
    noise.real = was_real && std::ranges::all_of(waveform, [](Complex one) { return one.im == 0; });
    noise.columns = {reflections_of(waveform)};
    if (was_real && !noise.real) noise.columns.pseudo_correlation = pseudo_correlation_of(waveform);
    noise.store(attributes);

    // Ranges that are there already know of every crop since.
    if (Axis::find(attributes, Axis::Of::columns).value_or(Axis{}).unit != "m")
      Axis::set(attributes, Axis::Of::columns, delay_axis(attributes));
    attributes.try_emplace(kRangedByAttribute, "correlation");
  }
};

}  // namespace
}  // namespace framewire::radar

namespace framewire {

void add_pulse_compress(Registry& registry) { registry.add(std::make_unique<radar::PulseCompress>()); }

}  // namespace framewire
