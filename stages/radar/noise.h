// What the imaging steps do to a radar's samples and their noise, for the attributes that later steps read.
#pragma once

#include "framewire/attributes.h"
#include "framewire/format.h"
#include "pipeline/base/core/range_set.h"

namespace framewire::radar {

/// The value that stands for no signal, if the stream's values are samples. Pixels have no use for it.
double zero_of(const TextMap& attributes, DType dtype);

void note_frames_summed(TextMap& attributes, const FrameFormat& input, std::uint32_t frames, bool mean);
void note_binned(TextMap& attributes, const FrameFormat& input, std::uint32_t factor, bool mean);
/// For samples of so many bits in a u16.
void note_unpacked(TextMap& attributes, unsigned bits);
void note_cropped(TextMap& attributes, Range rows, Range columns);
void note_converted(TextMap& attributes, const FrameFormat& input, DType output, double scale, double offset);
void note_corrected(TextMap& attributes, const FrameFormat& input, bool subtracts_dark, bool has_gains);
/// For a step after which the values' zero is their type's usual one, whatever it was before.
void forget_zero(TextMap& attributes);

}  // namespace framewire::radar
