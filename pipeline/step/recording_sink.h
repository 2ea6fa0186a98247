#pragma once

#include <memory>

#include "pipeline/step/step.h"

namespace framewire {

/// A sink that may block, as on a disk. One thread calls it, and any method may throw.
class Recorder {
 public:
  virtual ~Recorder() = default;

  virtual void record(const FrameStamp& frame, const std::byte* data) = 0;
  /// Whether commit() must come before the next record().
  virtual bool wants_commit() const { return false; }
  /// Hands all that was recorded to the operating system. Only then do those frames count as done.
  virtual void commit() = 0;
  /// Puts everything on disk. After a failed record() or commit(), keeps only what was committed.
  virtual void close(Status stream_status) = 0;
  virtual void describe(StepReport& /*report*/) const {}
};

/// Runs `recorder` on a thread of its own, committing once for all frames that were waiting.
std::unique_ptr<Sink> make_recording_sink(std::string name, std::unique_ptr<Recorder> recorder,
                                          RunControl& control);

}  // namespace framewire
