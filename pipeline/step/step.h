// Steps as they run: the three roles. step_type.h declares them to the planner.
#pragma once

#include <optional>
#include <string>

#include "pipeline/core/range_set.h"
#include "pipeline/core/run_control.h"
#include "pipeline/core/threads.h"
#include "pipeline/device/device.h"
#include "pipeline/frame/stream_info.h"
#include "pipeline/step/frame_ref.h"
#include "pipeline/step/launch.h"
#include "pipeline/step/process_scope.h"

namespace framewire {

struct StepContext {
  Device& device;
  RunControl& control;
  Pollers& pollers;
  ProcessScope& process;
  /// How many frames may be in the steps at once. Not known yet when the source is made.
  std::uint32_t lanes = 0;
};

/// What a source should know of the sinks that its frames go to.
struct Downstream {
  /// What they have of this stream already. Nothing, if they keep nothing.
  std::optional<Earlier> earlier{};
  /// How many frames they may need before they finish any.
  std::uint32_t holds = 0;
  /// Whether they drop frames so that the source never has to wait.
  bool shed_load = false;
  /// For one sink that keeps frames in the order that they come: the ID after the last that it has.
  std::optional<std::uint64_t> reached{};
  /// Whether a frame that it is given may leave no trace in that sink.
  bool sparse = false;
  /// Whether they may keep a slot for as long as they like, so that the source must not wait for that one.
  bool keeps_slots = false;
  /// For one sink: the frames that it is known to have been given.
  RangeSet given{};
};

/// How a stream has ended, once every sink has finished.
struct StreamEnd {
  Status status = Status::ok;
  /// Whether it has all the frames that it was meant to have, but for those that were counted as dropped.
  bool finished = false;
  std::uint64_t completed = 0;
  std::map<std::string, std::uint64_t> dropped{};
  /// For a sink that has been disabled.
  bool went_on_without = false;
};

/// A source's way into the engine. All calls come from one thread, and none blocks.
class SourcePort {
 public:
  virtual ~SourcePort() = default;
  /// The frame is complete in its slot, which is the engine's until on_slot_free().
  virtual void publish(FrameStamp frame, std::uint32_t slot) = 0;
  /// Frames that were dropped before they came here.
  virtual void skip(Range ids, std::string reason) = 0;
  /// Frames that were settled before this process saw the stream, and will not come.
  virtual void take_over(Earlier earlier) = 0;
  virtual void close() = 0;
  virtual const Downstream& downstream() const = 0;
};

class Source {
 public:
  enum class Ending : std::uint8_t {
    /// There may have been more frames than it knows of.
    unknown,
    /// It may be taken up again: it was cut short, or its peer may not know that it is over.
    unconfirmed,
    confirmed,
  };

  virtual ~Source() = default;

  /// Blocks until the stream is known. Returns nothing if the run is stopped first.
  virtual std::optional<StreamInfo> await_stream() = 0;
  /// Begins to fill `ring` on a thread of its own, and closes `port` when done, stopped or failed.
  virtual void start(const Ring& ring, SourcePort& port) = 0;

  // The engine's thread calls these three, so they must not block.
  virtual void on_slot_free(std::uint32_t slot) = 0;
  virtual void on_frame_done(std::uint64_t /*id*/) {}
  virtual void on_frame_dropped(std::uint64_t /*id*/, const std::string& /*reason*/) {}

  /// Always called, after every sink has finished. On return the ring and the port are no longer used.
  virtual void finish() = 0;
  virtual Ending ending() const { return Ending::confirmed; }
  virtual void describe(StepReport& report) const = 0;
  /// Its `busy_s` so far, asked by the engine's thread while frames flow. A network step posts its own.
  virtual double busy_seconds() const { return 0; }
};

class Transform {
 public:
  virtual ~Transform() = default;
  /// On a GPU, queues the work and returns; it may not allocate or synchronise. On the CPU, does the work.
  virtual void launch(const Launch& launch) = 0;
  /// For one that gathers frames, before any launch: each of these frames ends a group, however short.
  virtual void end_groups_at(const RangeSet& /*ids*/) {}
  /// For its first step, once no launch is under way.
  virtual void describe(StepReport& /*report*/) const {}
};

/// A tap on the pipeline, with a thread of its own. It reports failure through RunControl.
class Sink {
 public:
  virtual ~Sink() = default;

  virtual Downstream downstream() const { return {}; }

  // The engine's thread calls these four, so they must not block. Frames come in the order that they arrived.
  virtual void take(FrameRef frame) = 0;
  virtual void skip(Range /*ids*/, const std::string& /*reason*/) {}
  /// More frames turn out to have been settled before. Those below the floor that have not come never will.
  virtual void take_over(const Earlier& /*earlier*/) {}
  /// No more frames will come.
  virtual void end() = 0;

  /// Always called, after end(). Blocks until files are on disk, or the peer has confirmed the totals.
  virtual void finish() = 0;
  /// After every sink's finish(), and before the source's peer is told.
  virtual void conclude(const StreamEnd& /*end*/) {}
  /// After that, if the stream has ended well and will never come back.
  virtual void on_end_confirmed() {}
  virtual void describe(StepReport& report) const = 0;
  // The engine's thread asks these while frames flow.
  virtual double busy_seconds() const { return 0; }
  /// Once the stream goes on without it: how many frames it took before.
  virtual std::optional<std::uint64_t> disabled_after() const { return std::nullopt; }
  virtual std::vector<StepReport::Output> outputs() const { return {}; }
};

}  // namespace framewire
