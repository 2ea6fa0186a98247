#pragma once

#include <deque>

#include "pipeline/protocol/machine.h"

namespace framewire::protocol {

/// The receiving end of one connection.
class ReceiverMachine final : public Machine {
 public:
  struct Arrival {
    FrameStamp frame;
    std::uint32_t slot = 0;
  };

  /// What the caller must do and then clear.
  struct Actions {
    std::vector<Arrival> arrivals;
    std::vector<Gap> gaps;
  };

  ReceiverMachine(Duration timeout, TimePoint now) : Machine("sender", 0, timeout, now) {}

  /// The stream on offer, once a well-formed hello has come. Answer with accept() or conclude().
  const std::optional<StreamInfo>& stream() const { return stream_; }
  void accept(std::uint32_t slots);

  /// A frame is complete in its slot. Frames come in credit order.
  void on_frame(const FrameHeader& header, TimePoint now);
  /// Frames are making their way, or the link has no means to tell that they are not.
  void on_frames_moving(TimePoint now) { frames_moved_ = now; }
  void on_slot_free(std::uint32_t slot);
  void on_frame_done(std::uint64_t id);
  /// Asks the sender to end the stream.
  void request_stop(TimePoint now);
  /// Says the last word once every step has closed: a refusal, the totals, or why the stream failed.
  void conclude(const Outcome& outcome);

  Actions& actions() { return actions_; }
  /// How the sender ended the stream, once its last frame has arrived too.
  std::optional<Outcome> sender_outcome() const;
  std::uint64_t duplicates() const { return duplicates_; }
  /// How long the ring was full, so that the sender had no credit.
  Duration credit_wait() const { return credit_wait_; }

 private:
  bool handle(const Body& body) override;
  void act(TimePoint now) override;
  void take_hello(const Hello& hello);
  void take_gap(const Gap& gap);
  void take_end(const End& end);
  void note_ids(Range ids);
  void check_totals() const;
  void send_acks();
  void send_credits();
  void limit_stalling(TimePoint now);
  void limit_stopping(TimePoint now);

  std::optional<StreamInfo> stream_;
  bool accepted_ = false;
  std::uint32_t frame_bytes_ = 0;

  std::deque<std::uint32_t> free_slots_;
  std::deque<std::uint32_t> credited_slots_;
  std::uint64_t credits_used_ = 0;
  /// As many as the sender last said that it had used.
  std::uint64_t credits_claimed_ = 0;
  TimePoint frames_moved_;
  RangeSet seen_;
  RangeSet to_acknowledge_;
  std::uint64_t completed_ = 0;
  std::uint64_t dropped_ = 0;
  std::uint64_t duplicates_ = 0;
  std::optional<End> end_;

  struct Stopping {
    TimePoint last_progress;
    std::uint64_t credits_used;
  };
  std::optional<Stopping> stopping_;
  std::optional<TimePoint> full_since_;
  Duration credit_wait_{};
  Actions actions_;
};

}  // namespace framewire::protocol
