#include "apps/judge/examination.h"

#include <fmt/core.h>

#include <set>

#include "apps/judge/conduct.h"
#include "apps/judge/ring_watch.h"
#include "framewire/table.h"
#include "pipeline/transport/endpoint/peer_connection.h"
#include "pipeline/transport/link/checksum_link.h"
#include "pipeline/transport/protocol/collector.h"

namespace framewire::judge {
namespace {

using protocol::Machine;

/// Few, so that even a short stream runs out of credits. docs/protocol.md and kRuleTexts give these figures.
constexpr std::uint32_t kSlots = 2;
constexpr std::uint64_t kFramesBeforeStop = 64;
constexpr std::chrono::seconds kLongestStream(20);
/// As a receiver that syncs its files would, so that a sender which does not wait for the totals shows it.
constexpr std::chrono::milliseconds kDelayOfTotals(200);
constexpr std::chrono::milliseconds kLongestSleep(10);

class Examination {
 public:
  Examination(NewPeer sender, TappedLink& tap, Duration timeout, RunControl& control, Judgement& judgement)
      : timeout_(timeout),
        control_(control),
        judgement_(judgement),
        verdicts_(judgement.verdicts),
        tap_(tap),
        stream_(protocol::stream_of(sender.hello)),
        checksum_kind_(protocol::checksum_on_offer(sender.hello)),
        conduct_(sender.hello, timeout, began_, verdicts_),
        ring_(cpu_->allocate_ring(stream_.format.bytes(), kSlots, Memory::host)),
        collector_(protocol::make_frame_collector(timeout)),
        machine_(collector_->connect(0, sender.hello, sender.epoch, began_)),
        connection_(checked(std::move(sender)), machine_, "", timeout) {
    verdicts_.kept(Rule::hello, fmt::format("'{}', with frames of {} from ID {}", stream_.name,
                                            to_string(stream_.format), stream_.first_id));
    collector_->start(kSlots, 0, {});
    connection_.attach(ring_.part(collector_->region_of(0)),
                       {*cpu_, {}, [](const Fallback&) {}, false, !stream_.format.is_plain_array()}, *waker_);
  }

  void run() {
    while (!machine_.closed()) turn();
    const TimePoint closed_at = Clock::now();
    // The reader of the last word closes the connection.
    const auto lingers = [&] {
      if (machine_.state() != Machine::State::done) return !connection_.is_over(Clock::now());
      return machine_.had_last_word() && !tap_.is_lost() && Clock::now() < closed_at + timeout_;
    };
    do turn();
    while (lingers());
    note_what_was_kept();
    judge_ending();
  }

 private:
  NewPeer checked(NewPeer sender) const {
    if (checksum_kind_ != ChecksumKind::none)
      sender.link =
          with_checksums(std::move(sender.link), LinkRole::receiver, [this] { return checksum_kind_; });
    return sender;
  }

  void turn() {
    const TimePoint now = Clock::now();
    bool worked = connection_.listen(now, [&](const LinkEvents& events) { take_frames(events, now); });
    conduct_.hear(tap_.take_heard(), tap_.credits_issued(), now);
    connection_.guarded([&] {
      if (connection_.take_attached()) collector_->on_attached(0);
      if (control_.stopping()) machine_.abort({"doctor was interrupted"});
      collector_->advance(now);
      take_actions(now);
      if (!machine_.closed()) steer(now);
    });
    collector_->advance(now);
    worked |= connection_.speak();
    if (worked) return;
    SleepPlan plan;
    plan.no_later_than(now + kLongestSleep);
    connection_.plan_sleep(plan);
    waker_->sleep(std::move(plan));
  }

  void take_frames(const LinkEvents& events, TimePoint now) {
    if (events.movement != Movement::none) machine_.on_frames_moving(now);
    for (const protocol::FrameHeader& header : events.arrived) {
      bool intact = std::ranges::find(events.damaged, header.credit) == events.damaged.end();
      if (!intact) verdicts_.broken(Rule::checksums, fmt::format("frame {} failed its checksum", header.id));
      // The first frame is asked for again, whatever its sum.
      intact &= header.credit > 0 || checksum_kind_ == ChecksumKind::none;
      machine_.on_frame(header, intact, now);
      awaited_.erase(header.id);
      if (!intact) awaited_.insert(header.id);
      last_frame_at_ = now;
    }
  }

  void take_actions(TimePoint now) {
    const protocol::Collector::Actions actions = std::exchange(collector_->actions(), {});
    for (const protocol::Gap& gap : actions.gaps) {
      dropped_ += gap.ids.count;
      if (gap.reason != kMissing || conduct_.has_offered(gap.ids)) continue;
      verdicts_.broken(Rule::ids, fmt::format("IDs {} to {} came in no frame and in no gap", gap.ids.first,
                                              gap.ids.end() - 1));
    }
    for (const auto& arrival : actions.arrivals) {
      check_table(arrival);
      ++judgement_.frames;
      collector_->on_frame_done(arrival.frame.id, "", now);
      has_paused_ ? collector_->on_slot_free(arrival.slot) : withheld_.push_back(arrival.slot);
    }
  }

  void check_table(const protocol::Collector::Arrival& arrival) const try {
    if (stream_.format.is_table())
      TableView(stream_.format, ring_.slot(arrival.slot)).check(arrival.frame.bytes);
  } catch (const InputError& error) {
    throw protocol::Violation(Rule::header, error.what());
  }

  void steer(TimePoint now) {
    if (const auto& outcome = collector_->outcome()) {
      if (!ended_at_) ended_at_ = now;
      has_concluded_ = now >= *ended_at_ + kDelayOfTotals;
      if (has_concluded_) collector_->conclude(*outcome, now);
      if (now > *ended_at_ + timeout_) machine_.abort({"no bye came after the totals"}, Rule::closing);
      return;
    }
    conduct_.check_silence(now);
    if (!awaited_.empty() && now - last_frame_at_ > 2 * timeout_) {
      machine_.abort({fmt::format("frame {} was asked for again, and did not come", *awaited_.begin())},
                     Rule::checksums);
    }
    if (!has_paused_ && withheld_.size() == kSlots) return pause(now);
    if (has_stopped_ || conduct_.has_said_end()) return;
    if (judgement_.frames < kFramesBeforeStop && now < began_ + kLongestStream) return;
    has_stopped_ = true;
    collector_->request_stop();
  }

  /// Leaves the sender without a credit for longer than it may be silent.
  void pause(TimePoint now) {
    if (!paused_at_) {
      paused_at_ = now;
      writes_in_pause_.emplace(ring_);
    }
    if (now < *paused_at_ + pause_length()) return;
    if (writes_in_pause_->changed())
      verdicts_.broken(Rule::waiting, "it wrote to a slot while it had no credit");
    has_paused_ = true;
    for (const std::uint32_t slot : std::exchange(withheld_, {})) collector_->on_slot_free(slot);
  }

  Duration pause_length() const { return timeout_ * 3 / 5; }

  /// A broken rule outweighs each of these.
  void note_what_was_kept() {
    const std::uint64_t frames = judgement_.frames;
    verdicts_.kept(Rule::messages, "all were well formed, and in turn");
    verdicts_.kept(Rule::reserved, "the reserved fields were zero");
    verdicts_.kept(Rule::epoch, "all that came had the hello's");
    if (frames == 0) return;
    verdicts_.kept(Rule::credits, "each frame used the oldest");
    verdicts_.kept(Rule::header, "each agreed with its credit, and with what was written");
    verdicts_.kept(Rule::every_byte, "no block of a frame was left out");
    verdicts_.kept(Rule::ids, fmt::format("frames had {}, and gaps {}", frames, dropped_));
    if (machine_.has(protocol::kFields)) verdicts_.kept(Rule::fields, "each frame had its own");
    if (machine_.has(protocol::kChecksums))
      verdicts_.kept(Rule::checksums, "all were right, and a frame that was asked for again came");
    if (!has_paused_) return;
    verdicts_.kept(Rule::heartbeats,
                   fmt::format("its longest silence was {:.1f} s", to_seconds(conduct_.longest_silence())));
    verdicts_.kept(Rule::waiting,
                   fmt::format("it wrote nothing in {:g} s without a credit", to_seconds(pause_length())));
  }

  void judge_ending() {
    const Failure& failure = machine_.failure();
    if (machine_.sender_outcome()) {
      verdicts_.kept(Rule::end, "its counts are those of the frames and gaps that came");
      if (has_stopped_ && !conduct_.has_offered_all()) verdicts_.kept(Rule::stop, "it ended when asked to");
    }
    if (machine_.state() == Machine::State::done) return judge_closing();
    if (const auto rule = machine_.broken_rule()) {
      const bool had_no_credit = !has_paused_ && withheld_.size() == kSlots;
      verdicts_.broken(rule == Rule::credits && had_no_credit ? Rule::waiting : *rule, failure.message);
    } else if (failure.frames_lost) {
      verdicts_.broken(Rule::every_byte, failure.message);
    } else if (machine_.fell_silent()) {
      verdicts_.broken(has_concluded_ ? Rule::closing : Rule::heartbeats,
                       fmt::format("it said nothing for {:g} s", to_seconds(timeout_)));
    } else if (machine_.state() != Machine::State::lost) {
      judgement_.error = failure.message;
    } else if (!tap_.is_lost()) {
      // A receiver closes a connection without a word for frames that stall, and for damaged fields.
      verdicts_.broken(conduct_.has_damaged_fields() ? Rule::fields : Rule::every_byte, failure.message);
    } else if (conduct_.has_said_end()) {
      verdicts_.broken(Rule::closing,
                       fmt::format("the connection ended {}: {}",
                                   has_concluded_ ? "with no bye" : "before the totals", failure.message));
    } else {
      verdicts_.broken(Rule::end, "the connection ended with no end: " + failure.message);
    }
  }

  void judge_closing() {
    if (!machine_.had_last_word()) return verdicts_.kept(Rule::closing, "it answered the totals with bye");
    if (tap_.is_lost()) return verdicts_.kept(Rule::closing, "it closed the connection after the totals");
    verdicts_.broken(Rule::closing, fmt::format("the connection was still open {:g} s after the totals",
                                                to_seconds(timeout_)));
  }

  const Duration timeout_;
  const TimePoint began_ = Clock::now();
  RunControl& control_;
  Judgement& judgement_;
  Verdicts& verdicts_;
  TappedLink& tap_;
  const StreamInfo stream_;
  const ChecksumKind checksum_kind_;
  Conduct conduct_;
  std::shared_ptr<Waker> waker_ = control_.make_waker();
  std::unique_ptr<Device> cpu_ = open_cpu();
  Ring ring_;
  std::unique_ptr<protocol::Collector> collector_;
  protocol::ReceiverMachine& machine_;
  PeerConnection connection_;

  std::vector<std::uint32_t> withheld_;
  std::optional<TimePoint> paused_at_;
  std::optional<RingWatch> writes_in_pause_;
  bool has_paused_ = false;
  bool has_stopped_ = false;
  /// Frames that were asked for again.
  std::set<std::uint64_t> awaited_;
  TimePoint last_frame_at_;
  std::uint64_t dropped_ = 0;
  std::optional<TimePoint> ended_at_;
  bool has_concluded_ = false;
};

}  // namespace

void examine(NewPeer sender, TappedLink& tap, Duration timeout, RunControl& control, Judgement& judgement) {
  Examination(std::move(sender), tap, timeout, control, judgement).run();
}

}  // namespace framewire::judge
