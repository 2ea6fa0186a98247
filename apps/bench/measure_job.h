#pragma once

#include "apps/bench/job_stream.h"
#include "apps/bench/measure.h"

namespace framewire::bench {

/// Measures the cases that have a job, which all have frames of one shape.
class JobBench {
 public:
  JobBench(trials::Peer& peer, std::vector<Folder> folders) : peer_(peer), folders_(std::move(folders)) {}

  /// Runs the job `rounds` times, with the loops that bound it before each.
  Result measure(const Case& subject, int rounds);

 private:
  class Measurement;

  trials::Peer& peer_;
  std::vector<Folder> folders_;
  // Made for the first job that needs them.
  std::optional<ImagingJob> steps_;
  std::size_t chunk_bytes_ = 0;
};

}  // namespace framewire::bench
