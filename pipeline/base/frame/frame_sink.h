#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framewire/step_report.h"
#include "pipeline/base/frame/frame_ref.h"
#include "pipeline/base/frame/source_port.h"

namespace framewire {

/// Where they go. It has a thread of its own. It reports failure through RunControl.
class FrameSink {
 public:
  virtual ~FrameSink() = default;

  /// Blocks until frames can be taken, as when a peer has accepted them. Returns false if the run is stopped
  /// first. All sinks are made before any is waited for, as one's peer may be waiting for another.
  virtual bool await_ready() { return true; }

  virtual Downstream downstream() const { return {}; }

  // The engine's thread calls these five, so they must not block. Frames come in the order that they arrived.
  virtual void take(FrameRef frame) = 0;
  virtual void skip(Range /*ids*/, const std::string& /*reason*/) {}
  /// More frames turn out to have been settled before. Those below the floor that have not come never will.
  virtual void take_over(const ResumePoint& /*earlier*/) {}
  virtual void note_change(const KeyChange& /*change*/) {}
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
