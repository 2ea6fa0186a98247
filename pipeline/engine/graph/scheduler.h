#pragma once

#include <deque>

#include "pipeline/engine/dispatch/runners.h"
#include "pipeline/engine/graph/flow.h"
#include "pipeline/engine/graph/gates.h"
#include "pipeline/engine/graph/readers.h"
#include "pipeline/engine/preview/previewer.h"

namespace framewire {

/// Takes each frame through the graph. It has no thread and no clock: events go in, and it starts segments,
/// feeds sinks, frees buffers and settles accounts. So tests/scheduling can run it through any order of
/// events.
class Scheduler final : public Flow::Driver {
 public:
  struct Surroundings {
    Pipeline& pipeline;
    FrameSource& source;
    Runners& runners;
    Accounts& accounts;
    const RunControl& control;
    /// Whom sinks tell, from their own threads.
    FrameRef::Owner& owner;
    /// Null if nobody watches.
    Previewer* previewer = nullptr;
  };

  struct Volume {
    std::uint64_t frames = 0;
    std::uint64_t bytes = 0;
  };

  explicit Scheduler(const Surroundings& around);

  /// Where the source's thread leaves a frame's fields, while it owns that slot.
  std::vector<Number>& fields_in(std::uint32_t slot) { return slots_[slot].stamp.fields; }

  // The events.
  void on_arrival(Flow& flow, const Arrival& arrival, std::uint32_t bytes);
  void on_segment_done(Flow& flow, std::size_t segment, std::uint32_t lane, bool failed);
  void on_sink_done(FrameRef::Reader reader, const std::optional<FrameOutcome>& outcome, bool still_reads);
  void on_preview_done(std::uint32_t lane, bool reads_slot) { release(lane, reads_slot); }
  void on_source_closed() { source_closed_ = true; }

  /// Call after events, until it says that nothing has moved. `has_news` says that there were some.
  bool advance(Flow& flow, bool has_news);
  /// Each sink has had its end().
  bool has_ended() const { return sinks_ended_; }
  /// Every frame is settled, and each sink has had its end(). One may still read a frame, as a program may.
  bool is_finished() const { return sinks_ended_ && unsettled_ == 0; }

  /// Gives no more frames a lane until go_on(). Returns whether it has come to a point between two frames,
  /// before the stream's end.
  bool pause() {
    paused_ = !sinks_ended_;
    return paused_ && in_graph_ == 0;
  }
  void go_on(Flow& flow);
  /// The ID after that of the last frame that has had a lane.
  std::optional<std::uint64_t> next_id() const { return next_id_; }

  std::uint32_t slots_in_use() const { return slots_in_use_; }
  std::uint64_t source_bytes() const { return source_bytes_; }
  const Volume& tap_volume(std::size_t tap) const { return taps_[tap].volume; }
  std::uint64_t frames_through(std::size_t segment) const { return segments_[segment].frames; }

 private:
  /// Apart, as the source's thread writes one while the engine's reads the next.
  struct alignas(64) Slot {
    FrameStamp stamp;
    TimePoint time;
  };

  /// The frame that has a lane, or with no slot a gate's last sum.
  struct Job {
    std::uint32_t slot = 0;
    std::uint64_t number = 0;
    /// It is to go no further.
    bool failed = false;
    FrameOutcome outcome;
    /// The nodes that it has yet to come to, and those that have yet to have their say.
    std::size_t nodes_left = 0;
    std::size_t undecided = 0;
    bool awaits_preview = false;
  };

  /// A node that has passed over a frame that failed takes no more, so that no sum or file has a hole.
  struct SegmentState {
    bool stopped = false;
    /// By lane: whether it runs for that frame.
    std::vector<bool> runs;
    std::uint64_t frames = 0;
    /// Where the field `summed` is, if its frames have that, and its usual value.
    std::optional<std::size_t> summed;
    double full_sum = 1;
  };
  struct TapState {
    bool stopped = false;
    Volume volume;
  };

  Flow::Ticket admit(std::uint32_t slot, std::uint32_t lane) noexcept override;
  bool enter(std::size_t segment, Flow::Ticket ticket) noexcept override;
  void leave(std::size_t segment, Flow::Ticket ticket) noexcept override;
  void deliver(std::size_t tap, Flow::Ticket ticket) noexcept override;

  static bool goes_on(Job& job, bool& node_is_stopped);
  void note_failure(std::size_t segment, std::uint32_t lane);
  Descriptor describe_frame(std::size_t segment, std::uint32_t lane) const;
  void pass_node(std::uint32_t lane);
  void offer_to_previewer(std::uint32_t lane);
  void decide(std::uint32_t lane);
  void release(std::uint32_t lane, bool reads_slot);
  bool wind_down(Flow& flow);

  Surroundings around_;
  const Plan& plan_;
  Gates gates_;
  Readers readers_;
  std::vector<Slot> slots_;
  std::vector<Job> jobs_;
  std::vector<SegmentState> segments_;
  std::vector<TapState> taps_;
  /// The graph may not be given a token from within one of its own nodes.
  std::vector<std::uint32_t> freed_lanes_;

  bool paused_ = false;
  std::vector<std::uint32_t> came_in_pause_;
  bool source_closed_ = false;
  bool sinks_ended_ = false;
  /// These four count jobs, and so flushes too.
  std::uint64_t offered_ = 0;
  std::uint64_t admitted_ = 0;
  std::uint64_t in_graph_ = 0;
  std::uint64_t unsettled_ = 0;
  std::uint32_t slots_in_use_ = 0;
  std::optional<std::uint64_t> next_id_;
  std::uint64_t source_bytes_ = 0;
};

}  // namespace framewire
