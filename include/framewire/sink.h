// A step that frames go to.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "framewire/step.h"

namespace framewire {

class FrameSink;

/// A sink as it runs. make_recording_sink() makes one.
class Sink {
 public:
  explicit Sink(std::unique_ptr<FrameSink> running);
  ~Sink();
  FrameSink& running() const { return *running_; }

 private:
  std::unique_ptr<FrameSink> running_;
};

/// Of a sink with the key `writers`, for the advice that is given when it limits a stream.
struct Writers {
  unsigned count = 1;
  unsigned most = 1;
  /// Whether its file must first be of another format.
  bool needs_hdf5 = false;
};

struct SinkNeeds {
  /// Else the planner copies frames to the host for it.
  bool reads_gpu_memory = false;
  /// Whether another process maps its frames.
  bool shareable = false;
  /// How many frames it asks to be able to hold at once.
  std::uint32_t holds = 0;
  Staging staging = Staging::never;
  bool takes_tables = false;
  /// Whether it wants a table with no room to spare, so that FrameStamp::bytes is as low as can be.
  bool packs_tables = false;
  /// How it wants arrays; with no value, as they are. The planner decodes or encodes them for it.
  std::optional<Codec> codec = Codec::none;
  std::optional<Writers> writers{};
  /// Whether it keeps each frame until a peer has finished with it, and the stream waits for that.
  bool awaits_peer = false;
};

class SinkType : public StepType {
 public:
  Role role() const final { return Role::sink; }

  virtual SinkNeeds needs(const StepConfig& config) const = 0;
  virtual std::optional<RingLimit> ring_limit(const StepConfig& /*config*/,
                                              const RingRequest& /*request*/) const {
    return std::nullopt;
  }
  /// `stream` has the format of the frames in `ring`, which holds none yet.
  virtual std::unique_ptr<Sink> make(const StepConfig& config, const StreamInfo& stream, const Ring& ring,
                                     const StepContext& context) const = 0;
};

/// A sink that may block, as on a disk. One thread calls it, and any method may throw.
class Recorder {
 public:
  virtual ~Recorder() = default;
  /// These frames will not come: they were dropped, vetoed or summed. They may be told of in any order, and
  /// again after a restart.
  virtual void note_gap(Range /*ids*/, const std::string& /*reason*/) {}
  /// Before the first frame that it holds for.
  virtual void note_change(const KeyChange& /*change*/) {}
  virtual void record(const FrameStamp& frame, const std::byte* data) = 0;
  /// Whether commit() must come before the next record().
  virtual bool wants_commit() const { return false; }
  /// Hands all that was recorded to the operating system. Only then do those frames count as done.
  virtual void commit() = 0;
  /// Puts everything on disk. After a failed record() or commit(), keeps only what was committed.
  virtual void close(Status stream_status) = 0;
  /// After close(), when it is known how the whole stream has ended.
  virtual void conclude(const StreamEnd& /*end*/) {}
  virtual void describe(StepReport& /*report*/) const {}
  /// Any thread may ask.
  virtual std::vector<StepReport::Output> outputs() const { return {}; }
};

/// Runs `recorder` on a thread of its own, committing once for all frames that were waiting.
std::unique_ptr<Sink> make_recording_sink(std::string name, std::unique_ptr<Recorder> recorder,
                                          RunControl& control);

}  // namespace framewire
