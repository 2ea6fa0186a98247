#pragma once

#include <string>

#include "apps/sample_jobs/files.h"
#include "framewire/format.h"

namespace framewire {

/// A pulsed radar with three targets below its noise, and the steps that find them.
class RadarJob {
 public:
  /// Frames are `pulses` x 4096 ci16.
  explicit RadarJob(std::uint64_t pulses) : pulses_(pulses) {}

  /// The source, as a line of a config, with `more` keys such as ", frames: 10".
  std::string source(const std::string& more) const;
  /// Pulse compression, Doppler and CFAR, as lines of a config that is in folder().
  static std::string steps();
  const TemporaryFolder& folder() const { return folder_; }

  /// Returns a table of the targets beside what was detected. Throws a RunError unless each of `frames`
  /// frames shows every target within a cell of its place, and nothing else.
  std::string verify(std::uint64_t frames) const;

 private:
  std::uint64_t pulses_;
  TemporaryFolder folder_;
};

}  // namespace framewire
