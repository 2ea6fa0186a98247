#pragma once

#include <deque>
#include <map>
#include <memory_resource>

#include "pipeline/transport/protocol/history.h"
#include "pipeline/transport/protocol/machine.h"

namespace framewire::protocol {

inline constexpr const char* kRemedyForCompression = "update the receiver, and give it one sender";

/// A frame that a sender keeps until it is settled. Its bytes are known only by the slot that holds them.
struct HeldFrame {
  FrameStamp stamp;
  std::uint32_t slot = 0;
  /// The receiver to which it last went.
  std::optional<std::size_t> sent_to;
};

/// The sending end of one connection.
class SenderMachine final : public Machine {
 public:
  struct Write {
    Credit credit;
    FrameHeader header;
    std::uint32_t source_slot = 0;
  };
  struct Settlement {
    std::uint32_t slot = 0;
    /// As in a History.
    std::string fate;
  };

  /// What a receiver says that it has, when it accepts.
  struct Holdings {
    /// Above its floor.
    RangeSet completed;
    std::uint64_t dropped = 0;
    Floor floor;
    Doubts doubts;
  };

  /// What the caller must act on and then clear.
  struct Actions {
    /// Frames that the receiver has answered for and the link no longer reads.
    std::vector<Settlement> settlements;
    /// IDs that need never be sent or announced again.
    std::vector<Range> finished_ids;
    /// Set if some of those are not among the frames that this connection carried.
    bool heard_history = false;
    /// Set once the receiver has told all that it has.
    std::optional<Holdings> holdings;
  };
  /// What a connection leaves unsettled.
  struct Leftovers {
    std::vector<HeldFrame> frames;
    std::vector<Gap> gaps;
  };

  /// `history` is the sender's with this receiver, and outlives the connection.
  /// It sends nothing to a receiver that does not grant the `needed` features.
  SenderMachine(Hello hello, History& history, std::uint32_t needed, std::uint64_t epoch, Duration timeout,
                TimePoint now);

  /// Whether the receiver has accepted, and told all that it has.
  bool ready() const { return ready_ && !closed() && !end_; }
  /// Whether send_frame() may be called.
  bool has_credit() const { return !credits_.empty() && damaged_.empty(); }
  /// The frame that the next credit is for, with kBands.
  std::uint64_t wanted_id() const { return credits_.front().frame_id; }
  /// The same of this connection's first credit, once there has been one.
  std::optional<std::uint64_t> first_wanted_id() const { return first_wanted_id_; }
  void send_frame(const HeldFrame& frame);
  void return_credit();
  void send_gap(const Gap& gap);
  void send_floor(std::uint64_t next_id);
  /// `may_return` goes into the bye.
  void send_end(const Outcome& outcome, bool may_return, const Account& account);
  /// The link no longer reads the frame that used this credit.
  void on_written(std::uint64_t credit);
  /// Call once the link is fenced.
  Leftovers give_up();

  /// For the link. The caller clears it.
  std::vector<Write>& writes() { return writes_; }
  Actions& actions() { return actions_; }
  std::size_t unsettled() const { return unsettled_.size(); }
  /// Of frames and of gaps, or kUnspecified.
  std::uint64_t lowest_unsettled_id() const;
  bool has_unconfirmed_gaps() const { return !gaps_.empty(); }
  bool stop_requested() const { return stop_requested_; }
  bool ended() const { return end_.has_value(); }
  const Accept& terms() const { return terms_; }
  std::uint64_t resent() const { return resent_; }

 private:
  struct Unsettled {
    HeldFrame frame;
    std::uint32_t writes_under_way = 0;
    std::optional<std::string> fate{};
  };
  using UnsettledById = std::pmr::map<std::uint64_t, Unsettled>;

  bool handle(const Body& body) override;
  void act(TimePoint now) override;
  Heartbeat heartbeat() const override { return {credits_used_}; }
  void take_accept(const Accept& accept);
  void take_refusal(const Refuse& refuse);
  void take_credits(const Credits& credits);
  void take_ack(const Ack& ack);
  void take_settled(const Settled& settled);
  void take_floor(const Floor& floor);
  void take_resend(const Resend& resend);
  void take_recall(const ReturnCredits& recall);
  void take_totals(const Totals& totals);
  void write(UnsettledById::iterator entry);
  void learn(Range ids, const std::string& fate);
  UnsettledById::iterator settle_if_done(UnsettledById::iterator frame);

  Hello hello_;
  History& history_;
  std::uint32_t needed_;
  bool has_bands_;
  std::uint32_t frame_bytes_;
  Accept terms_;
  Holdings holdings_;
  /// What the receiver has said before its floor. It counts only with that: a sender that had heard a part
  /// would claim to know the stream, and a restarted receiver would then set its own record of drops aside.
  History told_;
  bool ready_ = false;
  bool stop_requested_ = false;
  std::optional<End> end_;
  Bye bye_;

  std::deque<Credit> credits_;
  std::optional<std::uint64_t> first_wanted_id_;
  std::uint64_t credits_received_ = 0;
  std::uint64_t credits_used_ = 0;
  /// So that a frame costs no malloc.
  std::pmr::unsynchronized_pool_resource pool_;
  UnsettledById unsettled_{&pool_};
  /// The credit and frame of each write under way. They end nearly in order.
  std::deque<std::pair<std::uint64_t, UnsettledById::iterator>> being_written_;
  std::deque<std::uint64_t> damaged_;
  /// Not yet acknowledged, by their first ID.
  std::map<std::uint64_t, Gap> gaps_;
  std::uint64_t frames_sent_ = 0;
  std::uint64_t dropped_ = 0;
  std::uint64_t resent_ = 0;

  std::vector<Write> writes_;
  Actions actions_;
};

}  // namespace framewire::protocol
