// How `generate` reads a DiffractionScene from its keys.
#pragma once

#include "framewire/keys.h"
#include "stages/sources/test_pattern.h"

namespace framewire {

/// How far the sample turns during a frame, about the axis omega.
inline constexpr double kSceneIncrementDeg = 0.1;

/// `rings`, `spots` and `hit_every`.
std::vector<Key> diffraction_keys();
/// Adds the scan, and a usual geometry and wavelength as far as the key `geometry` gives none.
TextMap with_usual_experiment(TextMap attributes, const Options& options);
/// Throws a KeyError for a scene that the pattern's frames cannot show.
void add_diffraction(TestPattern& pattern, const Options& options, const TextMap& attributes);

}  // namespace framewire
