#pragma once

#include <optional>

#include "stages/formats/array_io.h"

namespace framewire {

/// A stack of pages, which must all be alike and have one sample a pixel.
std::unique_ptr<ArrayReader> read_tiff(InputFile file);

/// Throws an InputError if TIFF cannot hold such frames.
void check_tiff_can_hold(const FrameFormat& format);
/// For a file that write_tiff() began: finds at most `limit` whole frames.
WholeFrames whole_tiff_frames(OutputFile& file, const FrameFormat& format, std::uint64_t limit);
/// Once it has been cut to those: makes theirs the last pages.
void end_tiff(OutputFile& file);
/// A page for each plane. The file is a BigTIFF unless `frames` is known and small enough.
std::unique_ptr<ArrayWriter> write_tiff(OutputFile& file, const FrameFormat& format,
                                        std::optional<std::uint64_t> frames);

}  // namespace framewire
