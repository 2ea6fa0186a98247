#include "stages/sources/diffraction_keys.h"

#include <fmt/core.h>

#include "pipeline/base/core/limits.h"
#include "stages/diffraction/experiment.h"
#include "stages/sources/diffraction_scene.h"
#include "stages/sources/geometry_key.h"

namespace framewire {

std::vector<Key> diffraction_keys() {
  return {{"rings", kinds::boolean(), "For the diffraction pattern: the powder rings of CeO2.", "true"},
          {"spots", kinds::integer(0, 1'000'000),
           "For the diffraction pattern: how many Bragg spots a hit has.", "100"},
          {"hit_every", kinds::integer(1, kMaxSlots),
           "For the diffraction pattern: one frame in so many is a hit, from the first on.", "10"}};
}

TextMap with_usual_experiment(TextMap attributes, const Options& options) {
  const FrameFormat format{options.get<Shape>("shape")};
  DiffractionScene::usual_geometry(format.rows(), format.columns()).store(attributes);
  set_number(attributes, kWavelengthAttribute, DiffractionScene::Settings().wavelength_angstrom);
  follow_geometry_key(attributes, options, format);
  attributes[kScanAxisAttribute] = "omega";
  set_number(attributes, kScanIncrementAttribute, kSceneIncrementDeg);
  return attributes;
}

void add_diffraction(TestPattern& pattern, const Options& options, const TextMap& attributes) {
  if (pattern.format.shape.size() != 2)
    throw KeyError("shape", "a diffraction image has two axes; give rows and columns");
  if (traits_of(pattern.format.dtype).complex)
    throw KeyError("dtype", "photon counts are real; use a type such as u16");
  const auto hit_every = static_cast<std::uint32_t>(options.get<std::int64_t>("hit_every"));
  if (!options.given("distinct"))
    pattern.distinct = static_cast<std::uint32_t>(round_up(pattern.distinct, hit_every));
  if (pattern.distinct % hit_every != 0) {
    throw KeyError("distinct",
                   fmt::format("one frame in {0} is a hit; make this a multiple of {0}, or change "
                               "'hit_every'",
                               hit_every));
  }
  // A stamp would look like a spot.
  if (!options.given("stamp")) pattern.stamped = false;
  pattern.diffraction = blaming_key("spots", [&] {
    return std::make_shared<DiffractionScene>(
        DiffractionScene::Settings{.geometry = Geometry::find(attributes, pattern.format).value(),
                                   .wavelength_angstrom = number_in(attributes, kWavelengthAttribute).value(),
                                   .mean = pattern.mean,
                                   .rings = options.get<bool>("rings"),
                                   .spots = static_cast<std::uint32_t>(options.get<std::int64_t>("spots")),
                                   .hit_every = hit_every,
                                   .seed = pattern.seed});
  });
}

}  // namespace framewire
