#pragma once

#include <deque>

#include "pipeline/transport/protocol/machine.h"

namespace framewire::protocol {

/// The receiving end of one connection, from its hello on.
class ReceiverMachine final : public Machine {
 public:
  struct Arrival {
    /// With the fields that the hello declared, if they were granted.
    FrameStamp frame;
    std::uint32_t slot = 0;
    std::uint32_t missing_bands = 0;
  };

  /// What the caller must act on and then clear.
  struct Actions {
    /// In the order that they were first sent.
    std::vector<Arrival> arrivals;
    /// Frames that failed their checksums, whose slots hold nothing of use.
    std::vector<Arrival> damaged;
    std::vector<Gap> gaps;
    /// The sender's history.
    std::vector<Settled> settled;
    std::vector<Floor> floors;
  };

  ReceiverMachine(const Hello& hello, std::uint64_t epoch, Duration timeout, TimePoint now);

  /// Grants the features that were asked for, and fills in the timeout.
  void accept(Accept terms, bool with_fields = true);
  /// `frame_id` and `offset` are for kBands.
  void give_credit(std::uint32_t slot, std::uint64_t frame_id = kUnspecified, std::uint32_t offset = 0);
  /// Whether the sender may still write that frame, or its fields are awaited.
  bool has_credit_for(std::uint64_t frame_id) const;
  /// Asks the sender to return its oldest credit.
  void recall_oldest_credit() {
    if (held_back_.empty()) send(ReturnCredits{{open_.front().number, 1}});
  }

  /// A frame is complete in its slot. Frames come in credit order.
  void on_frame(const FrameHeader& header, bool intact, TimePoint now);
  /// Frames are making their way, or the link has no means to tell that they are not.
  void on_frames_moving(TimePoint now) { frames_moved_ = now; }
  /// One of the arrivals was a frame that had come before.
  void note_duplicate() { ++duplicates_; }
  /// Tells the sender what became of a frame that came on this connection. `fate` is as in a History.
  void answer(std::uint64_t id, const std::string& fate);
  bool carried(std::uint64_t id) const { return carried_.contains(id); }
  /// Asks the sender to end the stream. `busy` says that our own steps are holding it up.
  void request_stop(bool busy, TimePoint now);
  /// Says the last word once every step has closed: a refusal, the totals, or why the stream failed.
  void conclude(const Outcome& outcome);

  Actions& actions() { return actions_; }
  /// For the link: credits that will never be used. The caller clears it.
  std::vector<std::uint64_t>& returned_credits() { return returned_; }
  /// The slots that the sender may write, or whose frames are not handed on yet.
  std::vector<std::uint32_t> slots_in_use() const;
  bool wants_credits() const { return accepted() && !closed() && (!end_ || !held_back_.empty()); }
  std::size_t open_credits() const { return open_.size(); }
  /// How the sender ended the stream, once its last frame has arrived too.
  const std::optional<Outcome>& sender_outcome() const { return sender_outcome_; }
  const std::optional<Account>& senders_account() const { return account_; }
  /// Whether the sender said with its bye that the stream may go on some other time.
  bool may_be_taken_up() const { return may_be_taken_up_; }

 private:
  /// A frame waits for its fields, which may travel more slowly. Those behind a damaged one wait for it, so
  /// that recordings stay in order.
  struct HeldBack {
    Arrival arrival;
    bool intact = false;
    std::uint64_t credit = 0;
  };
  struct Stopping {
    TimePoint last_progress;
    std::uint64_t credits_used;
  };

  bool handle(const Body& body) override;
  void act(TimePoint now) override;
  Body last_word_for(const Failure& failure) const override;
  Credit use_credit(const FrameHeader& header);
  void hold(HeldBack frame);
  void hand_on();
  void take_fields(const Fields& fields);
  void check_fields_sent(std::uint64_t frames) const;
  void take_gap(const Gap& gap);
  void take_return(Range numbers);
  void take_end(const End& end);
  void check_totals();
  void send_lists();
  void limit_stalling(TimePoint now);
  void limit_stopping(TimePoint now);

  std::uint32_t asked_features_;
  ChecksumKind checksum_kind_;
  std::uint32_t frame_bytes_;

  std::deque<Credit> open_;
  std::vector<Credit> unsent_credits_;
  std::uint64_t credits_given_ = 0;
  std::uint64_t credits_used_ = 0;
  /// As many as the sender last said that it had used.
  std::uint64_t credits_claimed_ = 0;
  TimePoint frames_moved_;
  std::deque<HeldBack> held_back_;
  std::vector<Field> declared_;
  /// By credit, for frames that are not handed on yet.
  std::map<std::uint64_t, std::vector<Number>> fields_;
  std::uint64_t fields_received_ = 0;
  RangeSet carried_;
  RangeSet to_acknowledge_;
  std::uint64_t frames_ = 0;
  std::uint64_t dropped_ = 0;
  std::uint64_t duplicates_ = 0;

  std::optional<Account> account_;
  std::optional<End> end_;
  std::optional<Outcome> sender_outcome_;
  std::optional<Stopping> stopping_;
  bool said_totals_ = false;
  bool may_be_taken_up_ = false;
  std::vector<std::uint64_t> returned_;
  Actions actions_;
};

}  // namespace framewire::protocol
