#pragma once

#include <deque>
#include <map>

#include "pipeline/protocol/machine.h"

namespace framewire::protocol {

/// The sending end of one connection. It knows a frame's bytes only by the slot that holds them.
class SenderMachine final : public Machine {
 public:
  struct Write {
    Credit credit;
    FrameHeader header;
    std::uint32_t source_slot = 0;
  };

  /// What the caller must do and then clear.
  struct Actions {
    std::vector<Write> writes;
    /// Slots whose frames were written and acknowledged, and may be used again.
    std::vector<std::uint32_t> delivered_slots;
  };

  SenderMachine(const StreamInfo& stream, std::uint32_t window, std::uint64_t epoch, Duration timeout,
                TimePoint now);

  void offer(FrameStamp frame, std::uint32_t source_slot);
  /// Announces frames that were dropped before they came here.
  void skip(Range ids, std::string reason);
  /// The link no longer reads the frame that used this credit.
  void on_written(std::uint64_t credit);
  /// No more frames will be offered.
  void end(Outcome outcome);

  Actions& actions() { return actions_; }
  std::vector<std::uint32_t> untransmitted_slots() const;
  bool accepted() const { return accepted_; }
  bool stop_requested() const { return stop_requested_; }
  /// How long frames have waited for a credit, or for room in the window.
  Duration credit_wait() const { return credit_wait_; }

 private:
  struct Waiting {
    FrameStamp frame;
    std::uint32_t source_slot = 0;
  };
  struct Unsettled {
    std::uint32_t source_slot;
    bool written = false;
    bool acknowledged = false;
  };
  using UnsettledById = std::map<std::uint64_t, Unsettled>;

  bool handle(const Body& body) override;
  void act(TimePoint now) override;
  Heartbeat heartbeat() const override { return {credits_used_}; }
  void take_credits(const Credits& credits);
  void take_ack(const Ack& ack);
  void take_totals(const Totals& totals);
  void settle_if_done(UnsettledById::iterator frame);

  std::uint32_t frame_bytes_;
  std::uint32_t window_;
  bool accepted_ = false;
  bool stop_requested_ = false;
  std::uint32_t receiver_slots_ = 0;

  std::deque<Waiting> waiting_;
  std::deque<Credit> credits_;
  UnsettledById unsettled_;
  std::map<std::uint64_t, std::uint64_t> id_by_credit_;  // of writes under way
  std::uint64_t credits_used_ = 0;
  std::uint64_t acknowledged_ = 0;
  std::uint64_t dropped_ = 0;

  std::optional<Outcome> ending_;
  bool end_sent_ = false;
  std::optional<TimePoint> starved_since_;
  Duration credit_wait_{};
  Actions actions_;
};

}  // namespace framewire::protocol
