// Steps as they run: the three roles. step_type.h declares them to the planner.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "pipeline/core/range_set.h"
#include "pipeline/core/run_control.h"
#include "pipeline/core/threads.h"
#include "pipeline/device/device.h"
#include "pipeline/frame/stream_info.h"
#include "pipeline/step/frame_ref.h"
#include "pipeline/step/launch.h"

namespace framewire {

struct StepContext {
  Device& device;
  RunControl& control;
  Pollers& pollers;
};

struct StepReport {
  struct Link {
    std::string transport;
    std::string data_path;
    std::uint64_t staged_bytes = 0;
    double credit_wait_s = 0;
    std::uint64_t reconnects = 0;
    std::uint64_t duplicates = 0;
  };

  std::string name;
  std::string type;
  /// Where its frames are: "host" or "gpu".
  std::string memory;
  std::uint64_t frames = 0;
  std::uint64_t bytes = 0;
  double busy_s = 0;
  /// For a network step.
  std::optional<Link> link;
  /// What the step found over the whole stream.
  std::map<std::string, double> summary;
};

/// A source's way into the engine. All calls come from one thread, and none blocks.
class SourcePort {
 public:
  virtual ~SourcePort() = default;
  /// The frame is complete in its slot, which is the engine's until on_slot_free().
  virtual void publish(FrameStamp frame, std::uint32_t slot) = 0;
  /// Frames that were dropped before they came here.
  virtual void skip(Range ids, std::string reason) = 0;
  virtual void close() = 0;
};

class Source {
 public:
  virtual ~Source() = default;

  /// Blocks until the stream is known. Returns nothing if the run is stopped first.
  virtual std::optional<StreamInfo> await_stream() = 0;
  /// Begins to fill `ring` on a thread of its own, and closes `port` when done, stopped or failed.
  virtual void start(const Ring& ring, SourcePort& port) = 0;

  // The engine's thread calls these two, so they must not block.
  virtual void on_slot_free(std::uint32_t slot) = 0;
  virtual void on_frame_done(std::uint64_t /*id*/) {}

  /// Always called, after every sink has finished. On return the ring and the port are no longer used.
  virtual void finish() = 0;
  virtual void describe(StepReport& report) const = 0;
};

class Transform {
 public:
  virtual ~Transform() = default;
  /// On a GPU, queues the work and returns; it may not allocate or synchronise. On the CPU, does the work.
  virtual void launch(const Launch& launch) = 0;
};

/// A tap on the pipeline, with a thread of its own. It reports failure through RunControl.
class Sink {
 public:
  virtual ~Sink() = default;

  // The engine's thread calls these three, so they must not block. Frames come in order.
  virtual void take(FrameRef frame) = 0;
  virtual void skip(Range /*ids*/, const std::string& /*reason*/) {}
  /// No more frames will come.
  virtual void end() = 0;

  /// Always called, after end(). Blocks until files are on disk, or the peer has confirmed the totals.
  virtual void finish() = 0;
  virtual void describe(StepReport& report) const = 0;
};

}  // namespace framewire
