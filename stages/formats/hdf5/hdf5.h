// Reading HDF5 and NeXus.
#pragma once

#include "stages/formats/array_io.h"
#include "stages/formats/hdf5/sources.h"
#include "stages/formats/input_watch.h"
#include "stages/formats/recording_status.h"

namespace framewire::hdf5 {

/// Of a dataset that framewire wrote. It tells a stack of rows from one image.
inline constexpr const char* kFrameRankAttribute = "frame_rank";
inline constexpr const char* kAttributesName = "/entry/framewire/attributes";

struct ReadOptions {
  /// As for read_joined().
  bool regrouped = false;
  bool fills_unwritten = false;
  /// Whether to look for the detector, with its mask, its limits and the frames that it was set to take.
  bool describes = true;
};

/// `dataset` names a dataset, a group to look in, or with wildcards several to join. Empty is the root.
/// A file that is cut short or still open has no frames, and a shortfall.
std::unique_ptr<ArrayReader> read(const std::filesystem::path& path, const std::string& dataset,
                                  ReadOptions options = {},
                                  const std::shared_ptr<InputWatch>& watch = nullptr);

/// Nothing unless framewire wrote it.
std::optional<FoundStatus> read_status(const std::filesystem::path& recording);

/// Of the frames that read() would give. Throws if `dataset` chooses nothing.
Sources sources_of(const std::filesystem::path& path, const std::string& dataset);

}  // namespace framewire::hdf5
