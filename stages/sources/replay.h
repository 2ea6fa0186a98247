#pragma once

#include "framewire/source.h"
#include "stages/formats/frame_file.h"
#include "stages/formats/timeline.h"

namespace framewire {

/// Plays the frames and gaps of `timeline` over and over, each frame with the stamp that `file` has for it.
std::unique_ptr<Filler> make_replay(FrameFile file, Timeline timeline, Codec codec, Device& device);

}  // namespace framewire
