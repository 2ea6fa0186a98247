#pragma once

#include <memory>

#include "pipeline/step/step.h"

namespace framewire {

/// A sink that may block, as on a disk. One thread calls it, and any method may throw.
class Recorder {
 public:
  virtual ~Recorder() = default;

  /// What an earlier process recorded of this stream, and is not to be recorded again. Nothing, if this
  /// recorder keeps nothing.
  virtual std::optional<RecordedFrames> take_recorded_before() { return std::nullopt; }
  /// The stream is known to have completed so many frames that came to this node before this process, at
  /// first 0. Throws a FramesLost if the recording lacks any.
  virtual void check_earlier(std::uint64_t /*completed*/) {}
  /// These frames were dropped before they came.
  virtual void note_drop(Range /*ids*/, const std::string& /*reason*/) {}
  /// These frames will not come: they were dropped, vetoed or summed. They may be told of in any order, and
  /// again after a restart.
  virtual void note_gap(Range /*ids*/, const std::string& /*reason*/) {}
  virtual void record(const FrameStamp& frame, const std::byte* data) = 0;
  /// Whether commit() must come before the next record().
  virtual bool wants_commit() const { return false; }
  /// Hands all that was recorded to the operating system. Only then do those frames count as done.
  virtual void commit() = 0;
  /// Puts everything on disk. After a failed record() or commit(), keeps only what was committed.
  virtual void close(Status stream_status) = 0;
  /// After close(), when it is known how the whole stream has ended.
  virtual void conclude(const StreamEnd& /*end*/) {}
  /// After that: the stream will never come back.
  virtual void forget_stream() {}
  virtual void describe(StepReport& /*report*/) const {}
  /// Any thread may ask.
  virtual std::vector<StepReport::Output> outputs() const { return {}; }
};

enum class OnError : std::uint8_t { fail, disable };

struct RecordingOptions {
  /// The stream's.
  std::uint64_t first_id = 0;
  OnError on_error = OnError::fail;
  /// Whether a frame may leave no trace in the recording.
  bool sparse = false;
};

/// Runs `recorder` on a thread of its own, committing once for all frames that were waiting.
std::unique_ptr<Sink> make_recording_sink(std::string name, std::unique_ptr<Recorder> recorder,
                                          RunControl& control, const RecordingOptions& options = {});

}  // namespace framewire
