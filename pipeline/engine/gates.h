#pragma once

#include <bitset>
#include <map>

#include "pipeline/core/clock.h"
#include "pipeline/engine/assembly.h"

namespace framewire {

/// A frame that is complete in its slot.
struct Arrival {
  FrameStamp frame;
  std::uint32_t slot = 0;
  TimePoint time;
};

/// What has become of a frame so far.
struct Verdict {
  Fate fate = Fate::completed;
  std::string drop_reason{};

  void merge(const Verdict& other) {
    fate = std::max(fate, other.fate);
    if (other.fate == Fate::dropped) drop_reason = other.drop_reason;
  }
};

/// Follows frames through the steps that let only some of them on. For the engine's thread alone.
///
/// A frame that a gate has gathered gives up its slot and its lane, but is not settled before the sum that
/// holds it is. That sum travels in the lane of its last frame, and has its ID.
class Gates {
 public:
  using Book = std::function<void(const Arrival&, const Verdict&)>;

  /// `book` is called once for each frame, when nothing waits on it any more.
  Gates(Assembly& assembly, Book book);

  void admit(std::uint32_t lane, const Arrival& arrival);
  /// The first gate that has gathered frames, which at the stream's end need a flush.
  std::optional<std::size_t> unflushed() const;
  /// Gives `lane` to that gate's short last sum.
  void admit_flush(std::uint32_t lane);

  bool is_flushing(std::uint32_t lane, const Plan::Operation& operation) const {
    return operation.gate && lanes_[lane].flushes == operation.gate;
  }
  /// Whether the lane's frame gets as far as `operation`, or as `tap`.
  bool runs(std::uint32_t lane, const Plan::Operation& operation) const;
  bool reaches(std::uint32_t lane, std::size_t tap) const;
  bool has_output_of(std::uint32_t lane, std::size_t step) const {
    return is_open(lanes_[lane], plan_.steps[step].behind);
  }
  /// Call in the frames' order, when `gate`'s operation is done with the lane.
  void decide(std::uint32_t lane, std::size_t gate);
  /// Descriptor::fullness, for what the lane holds behind that gate.
  float fullness(std::uint32_t lane, std::optional<std::size_t> behind) const {
    return fullness_of(lanes_[lane], behind);
  }
  FrameStamp stamp_at(std::uint32_t lane, std::size_t tap) const;

  /// Tells the taps that the lane's frame does not reach, or notes that they are to be told.
  void on_delivery(std::uint32_t lane);
  void on_release(std::uint32_t lane, std::size_t tap, const Verdict& verdict);
  void settle(std::uint32_t lane, const Verdict& verdict, bool reached_taps);

  /// Whether some taps have yet to be told of frames in sums that are under way.
  bool has_untold() const { return !gathered_.empty(); }
  void tell_all();

 private:
  using Gate = std::optional<std::size_t>;

  /// A frame that is in some sum.
  struct Gathered {
    Arrival arrival;
    Verdict verdict{};
    /// The lanes and gates that have it.
    std::size_t keepers = 0;
    /// By tap, the reason for which it did not come. A tap that heard this before the sum was safe could
    /// lose the frame in a restart.
    std::map<std::size_t, std::string> untold{};
  };

  /// A frame in a lane: its own, or one in the sum that `gate` made.
  struct Carried {
    std::uint64_t id;
    Gate gate;
  };

  struct Lane {
    Arrival arrival{};
    Gate flushes;
    std::bitset<kMaxSteps> passed;
    bool is_gathered = false;
    std::vector<Carried> carried;
    /// By gate, of the sum that it made in this lane.
    std::vector<float> fullness;
  };

  struct Pile {
    std::vector<std::uint64_t> ids;
    std::uint32_t inputs = 0;
    /// The sum of their fullness.
    double filled = 0;
    FrameStamp last;
  };

  static bool is_open(const Lane& lane, Gate gate) { return gate ? lane.passed[*gate] : !lane.flushes; }
  /// The nearest gate that gathers, from `gate` back.
  Gate nearest_sum(Gate gate) const;
  float fullness_of(const Lane& lane, Gate behind) const;
  bool lies_behind(Gate place, Gate gate) const;
  const char* reason_for(const Lane& lane, std::size_t tap) const;
  void gather(Lane& lane, std::size_t gate);
  void emit(Lane& lane, std::size_t gate);
  void tell(Gathered& frame);

  Assembly& assembly_;
  const Plan& plan_;
  Book book_;
  std::vector<Lane> lanes_;
  /// By gate.
  std::vector<Pile> piles_;
  std::map<std::uint64_t, Gathered> gathered_;
};

}  // namespace framewire
