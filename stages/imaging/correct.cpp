#include <array>
#include <limits>

#include "framewire/keys.h"
#include "stages/compute/transforms.h"
#include "stages/imaging/bad_pixel_count.h"
#include "stages/imaging/calibration_map.h"
#include "stages/imaging/fill_neighbours.h"
#include "stages/imaging/imaging_step.h"
#include "stages/radar/noise.h"

namespace framewire::imaging {
namespace {

constexpr std::array kMapKeys{"dark", "flat", "gain", "mask"};
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
/// Stands for `scale: mean`, as no number that a user can write does.
constexpr double kScaleToMean = kNan;
/// And this for `fill: neighbours`.
constexpr double kFillFromNeighbours = HUGE_VAL;

std::vector<double> load(const StepConfig& config, const char* key, const FrameFormat& format) {
  const auto map = config.options.find<CalibrationMap>(key);
  if (!map) return {};
  return blaming_key(key, [&] { return load_map(*map, format, std::string_view(key) == "mask"); });
}

/// Turns `response`, which is flat - dark with NaN at bad pixels, into the gain that flattens it.
void invert(std::vector<double>& response, double scale) {
  double sum = 0;
  double good = 0;
  for (double& value : response) {
    if (!(value > 0) || std::isinf(value)) value = kNan;
    sum += std::isnan(value) ? 0 : value;
    good += std::isnan(value) ? 0 : 1;
  }
  if (good == 0)
    throw KeyError("flat", "is nowhere above the dark, so every pixel is bad; are the two swapped?");
  if (std::isnan(scale)) scale = sum / good;
  for (double& value : response) value = scale / value;
}

bool has_gain_map(const Options& options) {
  return options.given("flat") || options.given("gain") || options.given("mask");
}

void load_maps(PassDraft& draft, const StepConfig& config) {
  const std::vector<double> dark = load(config, "dark", draft.format);
  draft.dark.assign(dark.begin(), dark.end());
  if (!has_gain_map(config.options)) return;

  const bool flat = config.options.given("flat");
  std::vector<double> gain = load(config, flat ? "flat" : "gain", draft.format);
  gain.resize(draft.format.rows() * draft.format.columns(), 1);
  const std::vector<double> mask = load(config, "mask", draft.format);
  for (std::size_t i = 0; i < mask.size(); ++i) gain[i] = mask[i] != 0 ? kNan : gain[i];
  if (flat) {
    for (std::size_t i = 0; i < dark.size(); ++i) gain[i] -= dark[i];
    invert(gain, config.options.get<double>("scale"));
  }
  draft.gain.assign(gain.begin(), gain.end());
}

template <class Pixel>
class NeighbourFill final : public Transform {
 public:
  NeighbourFill(const PassDraft& draft, const FrameFormat& input, Device& device)
      : validity_(draft.attributes, input, device),
        dark_(upload(draft.dark, device)),
        gain_(upload(draft.gain, device)),
        bad_pixels_(draft.dark, draft.gain, device),
        work_{packets_for(input.elements(), Work::kPixels),
              draft.pass.planes,
              static_cast<std::uint32_t>(input.rows()),
              static_cast<std::uint32_t>(input.columns()),
              dark_.as<float>(),
              gain_.as<float>(),
              bad_pixels_.counters()} {}

  void launch(const Launch& launch) override {
    Work work = work_;
    work.validity = validity_.in_frame(launch.frame.missing_bands);
    map_packets(work, launch);
  }

  void describe(StepReport& report) const override { bad_pixels_.describe(report); }

 private:
  using Work = FillNeighboursWork<Pixel>;

  StreamValidity validity_;
  Buffer dark_;
  Buffer gain_;
  BadPixelCount bad_pixels_;
  Work work_;
};

class Correct final : public ImagingStep {
 public:
  std::string name() const override { return "correct"; }
  std::string summary() const override {
    return "Dark and flat-field correction: (raw - dark) * gain, as f32.";
  }
  Position position() const override { return Position::correct; }

  std::vector<Key> keys() const override {
    return {{"dark", calibration_map_kind(),
             "Subtracted from each frame. A stack is averaged, as for every map."},
            {"flat", calibration_map_kind(),
             "Gives gain = scale / (flat - dark). A pixel with flat <= dark is bad."},
            {"gain", calibration_map_kind(), "The gain itself, in place of a flat."},
            {"mask", calibration_map_kind(), "A pixel is bad where this is not zero."},
            {"saturation", kinds::number(), "A pixel is bad in a frame where raw >= saturation."},
            {"scale", kinds::or_word(kinds::number(), "mean", kScaleToMean),
             "With a flat: 1 gives transmission; mean, of flat - dark over good pixels, keeps counts.", "1"},
            {"fill",
             kinds::described(kinds::or_word(kinds::or_word(kinds::or_word(kinds::number(), "nan", kNan),
                                                            "neighbours", kFillFromNeighbours),
                                             "neighbors", kFillFromNeighbours),
                              "a number, nan or neighbours"),
             "What a bad or invalid pixel becomes. neighbours is the mean of the good ones among the eight "
             "around it, or 0.",
             "nan"}};
  }

  bool fuses(const StepConfig& config) const override {
    return config.options.get<double>("fill") != kFillFromNeighbours;
  }

  std::unique_ptr<Transform> make(const StepGroup& steps, const FrameFormat& input,
                                  Device& device) const override {
    if (fuses(*steps.front())) return ImagingStep::make(steps, input, device);
    const PassDraft draft = draft_for(steps, input, true);
    return visit_component(input.dtype, [&]<class Pixel>(Pixel) -> std::unique_ptr<Transform> {
      return std::make_unique<NeighbourFill<Pixel>>(draft, input, device);
    });
  }

  void change_attributes(const StepConfig& config, const FrameFormat& input,
                         TextMap& attributes) const override {
    const Options& options = config.options;
    radar::note_corrected(attributes, input, options.given("dark"),
                          options.given("flat") || options.given("gain"));
  }

  void change_invalid(const StepConfig& config, const FrameFormat& /*output*/,
                      TextMap& attributes) const override {
    replace_invalid(attributes, {.nan = std::isnan(config.options.get<double>("fill"))});
  }

  void check(const StepConfig& config) const override {
    const Options& options = config.options;
    if (options.given("flat") && options.given("gain"))
      throw KeyError("gain", "'flat' gives a gain already; keep one of the two");
    if (options.given("scale") && !options.given("flat"))
      throw KeyError("scale", "applies to a 'flat'; give one, or remove this");
  }

  std::vector<FileUse> files(const StepConfig& config, const StreamInfo* /*stream*/) const override {
    std::vector<FileUse> files;
    for (const char* key : kMapKeys) {
      if (!config.options.given(key)) continue;
      for (std::filesystem::path& path : config.options.get<CalibrationMap>(key).files())
        files.push_back({key, std::move(path)});
    }
    return files;
  }

  void check_input(const StepConfig& config, const FileUse& file) const override {
    open_finished(config.options.get<CalibrationMap>(file.key));
  }

  TextMap map_hashes(const StepConfig& config) const override {
    TextMap hashes;
    for (const char* key : kMapKeys) {
      if (const auto map = config.options.find<CalibrationMap>(key))
        hashes[key] = blaming_key(key, [&] { return hash_of_map(*map); });
    }
    return hashes;
  }

  void extend(PassDraft& draft, const StepConfig& config) const override {
    for (const char* key : kMapKeys) {
      if (const auto map = config.options.find<CalibrationMap>(key))
        blaming_key(key, [&] { check_map(*map, draft.format); });
    }
    if (draft.loads_maps) load_maps(draft, config);
    const std::size_t maps = (config.options.given("dark") ? 1 : 0) + (has_gain_map(config.options) ? 1 : 0);
    draft.map_bytes = maps * draft.format.rows() * draft.format.columns() * sizeof(float);

    ImagePass& pass = draft.pass;
    pass.corrects = pass.stores = true;
    pass.fill = static_cast<float>(config.options.get<double>("fill"));
    if (const auto saturation = config.options.find<double>("saturation")) {
      InvalidRule rule = InvalidRule::find(draft.attributes);
      rule.at_least = std::min(*saturation, rule.at_least.value_or(HUGE_VAL));
      rule.store(draft.attributes);
    }
    draft.format.dtype = DType::f32;
  }
};

}  // namespace
}  // namespace framewire::imaging

namespace framewire {

void add_correct(Registry& registry) { registry.add(std::make_unique<imaging::Correct>()); }

}  // namespace framewire
