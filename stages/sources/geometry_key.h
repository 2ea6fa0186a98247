#pragma once

#include "framewire/attributes.h"
#include "framewire/keys.h"

namespace framewire {

/// The key `geometry` of the local sources: the detector's place, its sensor, and the beam's wavelength.
Key geometry_key();

/// Puts what that key says in place of what `attributes` say of frames of that `format`. A source whose
/// detector tells the format, or a geometry, calls it once it has heard them. Throws a KeyError.
void follow_geometry_key(TextMap& attributes, const Options& source, const FrameFormat& format);

/// For an error: the parts of that key which would give such frames a geometry, or none if they have one.
std::vector<std::string> keys_for_geometry(const TextMap& attributes, const FrameFormat& format);

}  // namespace framewire
