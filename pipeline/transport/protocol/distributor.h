#pragma once

#include <memory>
#include <memory_resource>

#include "pipeline/transport/protocol/shares.h"

namespace framewire::protocol {

enum class OnFull : std::uint8_t { block, drop_oldest, drop_newest };

/// `offered` leaves it to the peer.
enum class Checksums : std::uint8_t { off, offered, required };

/// Which rows of a larger frame a sender's frames are.
struct Band {
  std::uint16_t index = 0;
  /// 0 means that all bands are as high as this one.
  std::uint32_t first_row = 0;
};

struct DistributorOptions {
  std::size_t receivers = 1;
  std::uint32_t window = 1;
  /// How many frames the source can have under way before it has to wait.
  std::uint32_t source_slots = 1;
  OnFull on_full = OnFull::block;
  Checksums checksums = Checksums::off;
  std::optional<Band> band;
  Duration timeout{};
  /// Tells this sender from an earlier one of the same stream.
  std::uint64_t instance = 0;
  bool resumes = true;
  /// Whether compressed frames can go as arrays to a receiver that takes none.
  bool can_decode = false;
};

/// The sending side of one stream, through any number of connections. It keeps each frame until a receiver
/// has answered for it, and deals frames to the receivers that have credit. Pure, as the machines are.
class Distributor {
 public:
  using Settlement = SenderMachine::Settlement;

  /// One of the nodes that frames go to.
  struct Receiver {
    /// `merged` is for one that has turned out to be another of them.
    enum class State : std::uint8_t { absent, connected, finished, failed, merged };

    History history;
    State state = State::absent;
    std::unique_ptr<SenderMachine> machine;
    /// Why its last connection ended, unless that was the stream's end.
    Failure failure;
    /// Whether it asked to stop while others went on.
    bool leaving = false;
    bool attached = false;
    /// What it had in its steps when it last accepted, perhaps from an earlier sender.
    RangeSet under_way;
    std::uint64_t accepts = 0;
    std::uint64_t frames = 0;
  };

  Distributor(const StreamInfo& stream, const DistributorOptions& options);

  /// For a receiver that is absent.
  SenderMachine& connect(std::size_t receiver, std::uint64_t epoch, TimePoint now);
  /// The link can carry frames.
  void on_attached(std::size_t receiver) { receivers_[receiver].attached = true; }
  /// Its machine has closed and its link is fenced.
  void disconnect(std::size_t receiver);
  /// For a receiver that is absent, and will stay so.
  void write_off(std::size_t receiver, Failure failure);
  /// The same, since its addresses lead to another.
  void merge(std::size_t receiver) { receivers_[receiver].state = Receiver::State::merged; }

  void offer(const FrameStamp& frame, std::uint32_t slot);
  /// Announces frames that were dropped before they came here.
  void skip(Range ids, const std::string& reason);
  /// Frames that were settled before this process. None below the floor will be offered that needs sending.
  void take_over(const ResumePoint& earlier);
  /// No more frames will be offered.
  void end(Outcome outcome) { ending_ = std::move(outcome); }

  void advance(TimePoint now);
  TimePoint deadline() const;

  /// Slots that may be used again. The caller clears it.
  std::vector<Settlement>& settlements() { return settlements_; }
  const std::vector<Receiver>& receivers() const { return receivers_; }
  /// How many receivers can take frames now.
  std::size_t serving() const;
  /// Whether every frame is settled and the totals are confirmed.
  bool done() const;
  /// Whether a receiver that has not answered may have a share of this stream, from an earlier sender.
  bool lacks_a_share() const;
  /// Set once no receiver is left, or frames are lost.
  std::optional<Failure> failure() const;
  /// Whether the last receiver asks to end the stream.
  bool stop_requested() const { return stop_requested_; }
  /// What the receivers had before this sender began.
  ResumePoint earlier() const;
  std::vector<std::uint32_t> untransmitted_slots() const;

  /// How long frames have waited for a credit, or for room in the window.
  Duration credit_wait() const { return credit_wait_; }
  std::uint64_t resent() const;
  std::uint64_t possibly_duplicated() const {
    return possibly_duplicated_ + shares_.possibly_duplicated(ending_.has_value());
  }

 private:
  using Waiting = std::pmr::map<std::uint64_t, HeldFrame>;

  static bool takes_frames(const Receiver& receiver);
  void absorb(Receiver& receiver);
  void check_in_step(Receiver& receiver);
  void settle_finished();
  std::string fate_of(std::uint64_t id) const;
  void answer_stops();
  void deal_whole_frames();
  void deal_band(Receiver& receiver);
  void transmit(Waiting::iterator frame, Receiver& receiver);
  void shed();
  void announce(TimePoint now);
  std::uint64_t lowest_open_id() const;
  void end_connections();
  Account account() const;
  bool is_drained(const Receiver* except) const;
  std::size_t unsettled() const;

  Hello hello_;
  DistributorOptions options_;
  /// How many frames may be held before one is dropped.
  std::size_t capacity_;
  /// Whether a later run can send the rest, if this one is interrupted.
  bool can_be_completed_;
  /// Whether its source numbers frames from its own start, and makes each only once.
  bool is_live_;
  bool is_gated_;
  std::vector<Receiver> receivers_;
  Shares shares_;
  /// Those of an only receiver, which a relay passes on.
  Doubts doubts_;
  std::size_t next_turn_ = 0;

  std::pmr::unsynchronized_pool_resource pool_;
  Waiting waiting_{&pool_};
  std::deque<Gap> gaps_;
  RangeSet finished_ids_;
  /// Above the floor. A gap that was announced twice would be acknowledged once too often.
  RangeSet skipped_;
  Tally unsent_;
  std::uint64_t reached_earlier_ = 0;
  std::uint64_t next_id_;
  /// A relay's own sender's floor. Above that, it may yet be asked what became of a frame.
  std::optional<std::uint64_t> highest_floor_;
  /// Drops that a relay knows only from its sender's floors, by floor. They go on with its own, as the
  /// receiver may be the last to remember them.
  std::map<std::uint64_t, Tally> inherited_drops_;
  bool was_credited_ = false;
  std::optional<Outcome> ending_;
  bool stop_requested_ = false;
  bool floor_is_stale_ = false;
  TimePoint next_floor_at_;

  std::vector<Settlement> settlements_;
  std::optional<TimePoint> starved_since_;
  Duration credit_wait_{};
  std::uint64_t resent_ = 0;
  std::uint64_t possibly_duplicated_ = 0;
};

}  // namespace framewire::protocol
