#pragma once

#include <optional>

#include "framewire/sink.h"
#include "pipeline/base/core/waker.h"
#include "pipeline/base/frame/resume_point.h"

namespace framewire {

/// A recorder whose files can be taken up again after a restart.
class ResumableRecorder : public Recorder {
 public:
  /// What an earlier process recorded of this stream, and is not to be recorded again.
  virtual RecordedFrames take_recorded_before() = 0;
  /// The stream is known to have completed so many frames that came to this node before this process, at
  /// first 0. Throws a FramesLost if the recording lacks any.
  virtual void check_earlier(std::uint64_t completed) = 0;
  /// These frames were dropped before they came.
  virtual void note_drop(Range ids, const std::string& reason) = 0;
  /// After conclude(): the stream will never come back.
  virtual void forget_stream() = 0;

  /// Whether it has threads of its own, which write several frames at once. Each frame is then offered to
  /// write_ahead() before record().
  virtual bool writes_ahead() const = 0;
  /// Begins to write the frame after the last that it took, or says that it cannot yet. If it `is_next` to be
  /// recorded, one that is refused goes to record() all the same.
  virtual bool write_ahead(const FrameStamp& frame, const std::byte* data, bool is_next,
                           Waker& on_written) = 0;
  /// Whether the first of those frames is ready for record(), which tells of any failure.
  virtual bool next_is_written() const = 0;
  /// When it returns, none of them is read any more, or is to be recorded.
  virtual void stop_writing() = 0;
  /// For how long the busiest of those threads has worked. Any thread may ask.
  virtual double writer_seconds() const = 0;
};

enum class OnError : std::uint8_t { fail, disable };

struct RecordingOptions {
  /// The stream's.
  std::uint64_t first_id = 0;
  OnError on_error = OnError::fail;
  /// Whether a frame may leave no trace in the recording.
  bool sparse = false;
};

std::unique_ptr<Sink> make_resumable_sink(std::string name, std::unique_ptr<ResumableRecorder> recorder,
                                          RunControl& control, const RecordingOptions& options);

}  // namespace framewire
