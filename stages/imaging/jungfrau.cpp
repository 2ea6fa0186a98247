#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "framewire/keys.h"
#include "pipeline/base/core/log.h"
#include "stages/imaging/imaging_step.h"
#include "stages/imaging/jungfrau_maps.h"
#include "stages/radar/noise.h"

namespace framewire::imaging {
namespace {

constexpr std::array kPlaneMaps{GainPlanes::Of::pedestal, GainPlanes::Of::gain};

/// Gives `work` that map, and blames any InputError on its key.
template <class Work>
auto with_planes(const StepConfig& config, GainPlanes::Of which, Work work) {
  return blaming_key(GainPlanes::key_for(which), [&] { return work(GainPlanes(config.options, which)); });
}

bool is_adc_value(double value) { return value >= 0 && value < kAdcValues; }

/// A few such pixels are bad. A plane of them is some other thing than a pedestal.
void check_pedestal(const std::vector<double>& pedestal) {
  const std::size_t pixels = pedestal.size() / kGains;
  for (unsigned gain = 0; gain < kGains; ++gain) {
    const auto outside =
        std::ranges::count_if(std::span(pedestal).subspan(gain * pixels, pixels),
                              [](double value) { return !std::isnan(value) && !is_adc_value(value); });
    if (static_cast<std::size_t>(outside) <= pixels / 2) continue;
    throw KeyError("pedestal",
                   fmt::format("is mostly outside the ADC's 0 to {} in G{}; is it the gain, or a mean of "
                               "words with their gain bits? Make one with 'jungfrau_pedestal'",
                               kAdcValues - 1, gain));
  }
}

/// Its gain is NaN if the two are of no use, or if some word's value would be over `most`.
DarkAndGain calibration_of(double pedestal, double adu_each, double most) {
  // Other programs write 0 where they had no darks, and in G1 and G2 a signal could only go below that.
  if (pedestal == 0 && adu_each < 0) return {0, NAN};
  if (!is_adc_value(pedestal) || !std::isfinite(adu_each) || kAdcValues >= most * std::abs(adu_each))
    return {0, NAN};
  return {static_cast<float>(pedestal), static_cast<float>(1 / adu_each)};
}

void report_lacking(const StepConfig& config, unsigned gain, std::size_t lacking, std::size_t pixels) {
  if (gain == 0 && lacking == pixels) {
    throw InputError(
        "no pixel has both a pedestal and a gain in G0; check the maps, and that the darks have a run with "
        "no gain "
        "forced");
  }
  if (lacking <= pixels / 2) return;
  log::warning(
      "{}: {} of {} pixels lack a pedestal or a gain in G{}, and are invalid whenever they have that gain; "
      "check the maps, and that the darks have a run in it",
      config.name, lacking, pixels, gain);
}

void load_gain_maps(PassDraft& draft, const StepConfig& config) {
  const auto load = [&](const GainPlanes& planes) { return planes.load(draft.format); };
  const std::vector<double> pedestal = with_planes(config, GainPlanes::Of::pedestal, load);
  check_pedestal(pedestal);
  const std::vector<double> adu_per_kev = with_planes(config, GainPlanes::Of::gain, load);
  const std::size_t pixels = draft.format.elements();
  std::vector<double> mask(pixels);
  if (const auto map = config.options.find<CalibrationMap>("mask"))
    mask = blaming_key("mask", [&] { return load_map(*map, draft.format, true); });

  const double kev_each = config.options.find<double>("photon_kev").value_or(1);
  // With room to spare for rounding, and for sums of keV.
  const double most = draft.pass.counts_photons ? 0x1p30 : 0x1p100;
  draft.switched.reserve((kGains - 1) * pixels);
  for (unsigned gain = 0; gain < kGains; ++gain) {
    std::size_t lacking = 0;
    for (std::size_t i = 0; i < pixels; ++i) {
      DarkAndGain own =
          calibration_of(pedestal[gain * pixels + i], adu_per_kev[gain * pixels + i] * kev_each, most);
      lacking += std::isnan(own.gain) ? 1 : 0;
      if (mask[i] != 0) own.gain = NAN;
      if (gain > 0) {
        draft.switched.push_back(own);
      } else {
        draft.dark.push_back(own.dark);
        draft.gain.push_back(own.gain);
      }
    }
    report_lacking(config, gain, lacking, pixels);
  }
}

class Jungfrau final : public ImagingStep {
 public:
  std::string name() const override { return "jungfrau"; }
  std::string summary() const override {
    return "A JUNGFRAU's raw words as f32 keV, (ADC - pedestal) / gain with the maps of each word's own "
           "gain, or "
           "as i32 photons. Bad and saturated words become invalid.";
  }
  Position position() const override { return Position::correct; }

  std::vector<Key> keys() const override {
    return {
        {"pedestal", GainPlanes::kind(),
         "In ADU, with a plane for each of G0, G1 and G2. Or dark recordings, in those gains.", "", true},
        {"gain", GainPlanes::kind(),
         "In ADU/keV, with the same planes. A list has a file for each module, such as PSI's own.", "", true},
        {"photon_kev", kinds::number(0.1, 1000),
         "A photon's energy. With it, each pixel is the nearest whole number of photons."},
        {"mask", calibration_map_kind(), "A pixel is invalid where this is not zero."},
        {"high_gain", kinds::boolean(),
         "Whether the detector is set to high gain. Needed if a map has planes for that too."}};
  }

  void change_attributes(const StepConfig& /*config*/, const FrameFormat& input,
                         TextMap& attributes) const override {
    radar::note_corrected(attributes, input, true, true);
  }

  void change_invalid(const StepConfig& /*config*/, const FrameFormat& output,
                      TextMap& attributes) const override {
    replace_invalid(attributes, InvalidRule::marks_of(output.dtype));
  }

  std::vector<FileUse> files(const StepConfig& config, const StreamInfo* /*stream*/) const override {
    std::vector<FileUse> files;
    for (const GainPlanes::Of which : kPlaneMaps) {
      for (std::filesystem::path& path : GainPlanes(config.options, which).files())
        files.push_back({GainPlanes::key_for(which), std::move(path)});
    }
    if (const auto mask = config.options.find<CalibrationMap>("mask")) {
      for (std::filesystem::path& path : mask->files()) files.push_back({"mask", std::move(path)});
    }
    return files;
  }

  void check_input(const StepConfig& config, const FileUse& file) const override {
    if (file.key == "mask") open_finished(config.options.get<CalibrationMap>("mask"));
    for (const GainPlanes::Of which : kPlaneMaps) {
      if (file.key == GainPlanes::key_for(which)) GainPlanes(config.options, which).check();
    }
  }

  TextMap map_hashes(const StepConfig& config) const override {
    TextMap hashes;
    for (const GainPlanes::Of which : kPlaneMaps)
      hashes[GainPlanes::key_for(which)] = with_planes(config, which, std::mem_fn(&GainPlanes::hash));
    if (const auto mask = config.options.find<CalibrationMap>("mask"))
      hashes["mask"] = blaming_key("mask", [&] { return hash_of_map(*mask); });
    return hashes;
  }

  void extend(PassDraft& draft, const StepConfig& config) const override {
    require_words(draft.format);
    for (const GainPlanes::Of which : kPlaneMaps)
      with_planes(config, which, [&](const GainPlanes& planes) { planes.check(draft.format); });
    if (const auto mask = config.options.find<CalibrationMap>("mask"))
      blaming_key("mask", [&] { check_map(*mask, draft.format); });

    ImagePass& pass = draft.pass;
    pass.corrects = pass.stores = draft.switches_gain = true;
    pass.counts_photons = config.options.find<double>("photon_kev").has_value();
    if (draft.loads_maps) load_gain_maps(draft, config);
    draft.map_bytes = kGains * draft.format.elements() * sizeof(DarkAndGain);
    draft.format.dtype = pass.counts_photons ? DType::i32 : DType::f32;
  }
};

}  // namespace
}  // namespace framewire::imaging

namespace framewire {

void add_jungfrau_pedestal(Registry& registry);

void add_jungfrau(Registry& registry) {
  registry.add(std::make_unique<imaging::Jungfrau>());
  add_jungfrau_pedestal(registry);
}

}  // namespace framewire
