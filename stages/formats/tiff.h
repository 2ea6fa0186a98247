#pragma once

#include <optional>

#include "stages/formats/array_io.h"
#include "stages/formats/input_watch.h"

namespace framewire {

/// Every grey plane that the file declares. With `ome_sets`, those of the OME-TIFF set that it belongs to
/// or describes, whose other files are added to `watch`.
std::unique_ptr<ArrayReader> read_tiff(InputFile file, bool ome_sets,
                                       const std::shared_ptr<InputWatch>& watch);
/// The file, and any others of its OME-TIFF set. What keeps them from being found is for read_tiff to report.
std::vector<std::filesystem::path> tiff_files(const std::filesystem::path& path);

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
