#include "stages/radar/noise.h"

namespace framewire::radar {

void note_frames_summed(TextMap&, const FrameFormat&, std::uint32_t, bool) {}
void note_binned(TextMap&, const FrameFormat&, std::uint32_t, bool) {}
void note_cropped(TextMap&, const FrameFormat&, Range, Range) {}
void note_converted(TextMap&, const FrameFormat&, DType, double, double) {}

}  // namespace framewire::radar
