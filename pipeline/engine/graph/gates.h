#pragma once

#include <bitset>
#include <map>

#include "pipeline/engine/ledger/accounts.h"
#include "pipeline/engine/pipeline.h"

namespace framewire {

/// Follows frames through the steps that let only some of them on. For the engine's thread alone.
///
/// A frame that a gate has gathered gives up its slot and its lane, but is not settled before the sum that
/// holds it is. That sum travels in the lane of its last frame, and has its ID.
class Gates {
 public:
  using Gate = std::optional<std::size_t>;

  Gates(Pipeline& pipeline, Accounts& accounts);

  void admit(std::uint32_t lane, const Arrival& arrival);
  /// The first gate that has gathered frames, which at the stream's end need a flush.
  Gate unflushed() const;
  /// Gives `lane` to that gate's short last sum.
  void admit_flush(std::uint32_t lane);
  Gate flushed_in(std::uint32_t lane) const { return lanes_[lane].flushes; }

  /// Whether the lane has anything behind that gate, once the gate is done with it.
  bool is_open(std::uint32_t lane, Gate gate) const {
    return gate ? pipeline_.lanes[lane].passes[*gate] : !lanes_[lane].flushes;
  }
  /// In the frames' order: returns whether `operation` is to run for the lane.
  bool enter(std::uint32_t lane, const Plan::Operation& operation);
  /// When it has run.
  void leave(std::uint32_t lane, const Plan::Operation& operation);

  /// Returns whether the lane has something for the tap. If not the tap is told why, now or when it is safe
  /// to.
  bool reaches(std::uint32_t lane, std::size_t tap);
  void on_sink_outcome(std::uint32_t lane, std::size_t tap, const FrameOutcome& outcome);
  /// Nothing has a say in the lane's frame any more. If it `failed` in a step, so has any sum that it
  /// carries.
  void settle(std::uint32_t lane, const FrameOutcome& outcome, bool failed);

  /// Taps may have yet to be told of those.
  bool has_frames_in_sums() const { return !gathered_.empty(); }
  void tell_all();

 private:
  /// A frame that is in some sum.
  struct Gathered {
    Arrival arrival;
    FrameOutcome outcome{};
    /// The lanes and gates that have it.
    std::size_t keepers = 0;
    /// By tap, the reason for which it did not come. A tap that heard this before the sum was safe could lose
    /// the frame in a restart.
    std::map<std::size_t, std::string> untold{};
  };

  /// A frame in a lane: its own, or one in the sum that `gate` made.
  struct Carried {
    std::uint64_t id = 0;
    Gate gate;
  };

  struct LaneState {
    Arrival arrival{};
    Gate flushes;
    std::bitset<kMaxSteps> gathered_by;
    std::vector<Carried> carried;
  };

  /// A sum that is being made.
  struct Pile {
    std::vector<std::uint64_t> ids;
    std::uint32_t inputs = 0;
    /// Its ID, time and fields so far.
    FrameStamp stamp;
  };

  /// The nearest gate that gathers, from `gate` back.
  Gate nearest_sum(Gate gate) const;
  bool lies_behind(Gate place, Gate gate) const;
  bool is_in_a_sum_for(std::uint32_t lane, std::size_t tap) const;
  const char* reason_for(std::uint32_t lane, std::size_t tap) const;
  void gather(std::uint32_t lane, std::size_t gate);
  void add_fields(const Lane& lane, std::size_t gate);
  void emit(std::uint32_t lane, std::size_t gate);
  void tell(Gathered& frame);

  Pipeline& pipeline_;
  const Plan& plan_;
  Accounts& accounts_;
  std::vector<LaneState> lanes_;
  /// By gate.
  std::vector<Pile> piles_;
  std::map<std::uint64_t, Gathered> gathered_;
};

}  // namespace framewire
