// The stamps and gaps of a NeXus file that framewire wrote.
#pragma once

#include "stages/formats/array_io.h"
#include "stages/formats/stamp_list.h"

namespace framewire::hdf5 {

/// Whether `dataset`, as a user gives it, leads to the frames that were recorded.
bool names_recorded_frames(const std::filesystem::path& recording, const std::string& dataset);
bool has_no_recorded_frames(const std::filesystem::path& recording);
std::unique_ptr<StampList> read_stamps(const std::filesystem::path& recording,
                                       const std::vector<Field>& recorded = {});
/// A dataset of any HDF5 file, with a number for each of its `frames` or one for all.
FieldSeries read_field(const std::filesystem::path& file, const std::string& dataset, std::uint64_t frames);

/// An earlier release's has none.
void read_gaps(const std::filesystem::path& recording, const GapVisitor& visit);

}  // namespace framewire::hdf5
