// A recording's status, in datasets of a fixed size, so that it can be rewritten without the library.
#pragma once

#include "stages/formats/hdf5/library.h"
#include "stages/formats/hdf5/skeleton.h"

namespace framewire::hdf5 {

inline constexpr const char* kStatusName = "/entry/framewire/status";

/// Empty, or nothing, unless there is one such value of that name.
std::string text_at(const Id& file, const char* name);
std::optional<std::uint64_t> number_at(const Id& file, const char* name);

/// To a new file that has its groups.
void add_status(const Id& file, const StreamInfo& stream, const RecordingLayout& layout);
/// Of a GapRow.
Id gap_row_type();
/// Of a ChangeRow.
Id change_row_type();

/// An earlier release's has none, though it may have missing_bands.
std::vector<Field> recorded_fields(const Id& file);
/// Where the values are in the file. Empty if an earlier release wrote it.
std::vector<std::uint64_t> find_status_places(const Id& file);

}  // namespace framewire::hdf5
