#pragma once

#include <optional>

#include "apps/bench/cases.h"
#include "apps/bench/scratch.h"
#include "apps/link_trials/peer.h"
#include "apps/sample_jobs/diffraction_job.h"
#include "apps/sample_jobs/imaging_job.h"

namespace framewire::bench {

/// Frames in files, for a job to read.
struct JobInput {
  Scratch files;
  /// Of the one to read, in the first folder.
  std::string name{};
  std::uint64_t frames = 0;
};

/// One run of a job through the pipeline.
struct JobStream {
  const Case& subject;
  TestPattern pattern;
  /// It ends after so many, if its case's seconds have not passed before.
  std::uint64_t most_frames = 0;
  /// Whether its files are, so that all of its time counts: from the first read until they are synced.
  bool on_disk = false;
  // As far as the job has them.
  const JobInput* input = nullptr;
  const ImagingJob* steps = nullptr;
  const DiffractionJob* diffraction = nullptr;
  const Scratch* output = nullptr;

  /// Runs it, and then compares its statistics and its recording with what they should be. Whatever goes
  /// wrong at either end is thrown.
  trials::EndResult run(trials::Peer& peer) const;
};

/// Records `frames` of the pattern for `job` to read, or as many as that takes `seconds` for.
void record_input(JobInput& input, const Job& job, const TestPattern& pattern, bool on_gpu,
                  std::uint64_t frames, double seconds);

}  // namespace framewire::bench
