#pragma once

#include <optional>
#include <string>

#include "framewire/stream.h"
#include "pipeline/base/frame/resume_point.h"

namespace framewire {

/// What a source should know of the sinks that its frames go to.
struct Downstream {
  /// What they have of this stream already. Nothing, if they keep nothing.
  std::optional<ResumePoint> earlier{};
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

/// A source's way into the engine. All calls come from one thread, and none blocks.
class SourcePort {
 public:
  virtual ~SourcePort() = default;
  /// The frame is complete in its slot, which is the engine's until on_slot_free().
  virtual void publish(const FrameStamp& frame, std::uint32_t slot) = 0;
  /// Frames that were dropped before they came here.
  virtual void skip(Range ids, std::string reason) = 0;
  /// Frames that were settled before this process saw the stream, and will not come.
  virtual void take_over(ResumePoint earlier) = 0;
  virtual void close() = 0;
  virtual const Downstream& downstream() const = 0;
};

}  // namespace framewire
