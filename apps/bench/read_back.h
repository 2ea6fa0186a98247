#pragma once

#include "apps/sample_jobs/imaging_job.h"

namespace framewire::bench {

/// Throws a RunError unless the recording has `frames` frames, and those that it compares are the pattern's,
/// or what `steps` make of them if that is not null. The pattern begins again after `period` frames.
///
/// Returns how many it compared: all, or of a long recording the first, the last and a gigabyte between them.
std::uint64_t read_back(const std::filesystem::path& recording, std::uint64_t frames,
                        const TestPattern& pattern, std::uint64_t period, const ImagingJob* steps);

}  // namespace framewire::bench
