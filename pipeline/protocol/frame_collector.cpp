#include "pipeline/protocol/collector.h"

namespace framewire::protocol {
namespace {

class FrameCollector final : public Collector {
 public:
  explicit FrameCollector(Duration timeout) : Collector(1, timeout) {}

  Admission judge(const Hello& hello, TimePoint now) const override {
    if (hello.bands != 1 || (hello.features & kBands) != 0) {
      return {Admission::Verdict::refuse,
              0,
              {RefusalCode::stream,
               "this receiver takes whole frames; give it 'senders', or remove 'band' at the sender"}};
    }
    if (!stream_) return {Admission::Verdict::join};
    const StreamInfo offered = stream_of(hello);
    const bool same = offered.resumable && stream_->resumable && offered.identity == stream_->identity &&
                      offered.format == stream_->format && offered.first_id == stream_->first_id;
    return same ? judge_return(0, hello) : judge_stranger(hello, now);
  }

  Range region_of(std::size_t /*sender*/) const override {
    return {0, stream_ ? stream_->format.bytes() : 0};
  }

 private:
  void greet(Sender& sender, const Hello& hello, TimePoint /*now*/) override {
    if (stream_) return;
    stream_ = stream_of(hello);
    first_id_ = hello.first_id;
    sender.history = History(first_id_);
  }

  void take_over(const Earlier& earlier) override {
    // A sender that cannot be told what we have will send it again, and the sinks will pass over it.
    if (!senders_[0].may_return) return;
    take_floor({earlier.floor, 0, earlier.tally});
    // One of several receivers has little below its floor, and the sender must not deal the rest again.
    for (const Range& ids : RangeSet(earlier.recorded.ids).take(kMaxHoles / 2)) take_settled(ids, "");
  }

  void absorb(Sender& sender, const ReceiverMachine::Actions& news, TimePoint /*now*/) override {
    for (const Arrival& damaged : news.damaged) free_slots_.push_back(damaged.slot);
    for (const Arrival& arrival : news.arrivals) take_frame(sender, arrival);
    for (const Gap& gap : news.gaps) {
      if (!sender.machine->has(kResume) && seen_.overlaps(gap.ids))
        throw Violation("a gap covers frames that were already sent or dropped");
      take_settled(gap.ids, gap.reason);
    }
    for (const Settled& settled : news.settled) {
      for (const Range& ids : settled.ids) take_settled(ids, settled.reason);
    }
    for (const Floor& floor : news.floors) take_floor(floor);
    check_holes(seen_);
  }

  void take_frame(Sender& sender, const Arrival& arrival) {
    const std::uint64_t id = arrival.frame.id;
    if (!seen_.contains(id)) {
      if (outcome_) throw Violation("it sent frames for a stream that is over");
      seen_.insert({id, 1});
      ++sender.frames;
      publish(arrival);
      return;
    }
    ++duplicates_;
    free_slots_.push_back(arrival.slot);
    sender.machine->note_duplicate();
    // Without a fate it is still in the steps, and is answered when they are done.
    const auto fate = sender.history.fate_of(id);
    if (fate && sender.machine->has(kResume)) sender.machine->send(Settled{{{id, 1}}, *fate});
  }

  void take_settled(Range ids, const std::string& fate) {
    for (const Range& part : seen_.missing_from(ids)) {
      seen_.insert(part);
      senders_[0].history.note(part, fate);
      if (fate.empty()) {
        if (actions_.earlier.empty()) actions_.earlier.emplace_back();
        actions_.earlier.back().tally.completed += part.count;
      } else {
        actions_.gaps.push_back({part, fate});
      }
    }
  }

  void take_floor(const Floor& floor) {
    History& history = senders_[0].history;
    Tally news = history.merge(floor);
    seen_.insert({first_id_, history.floor() - first_id_});
    actions_.earlier.push_back({history.floor(), std::move(news)});
  }

  void reclaim(Sender& sender) override {
    for (const std::uint32_t slot : sender.machine->slots_in_use()) free_slots_.push_back(slot);
  }

  void answer(std::uint64_t id, const std::string& fate, TimePoint /*now*/) override {
    Sender& sender = senders_[0];
    const bool answered = sender.history.knows(id);
    sender.history.note({id, 1}, fate);
    // One that came on an earlier connection is on its way again, and is answered as a duplicate.
    if (!answered && sender.machine && sender.machine->carried(id)) sender.machine->answer(id, fate);
  }

  void act(TimePoint /*now*/) override {
    Sender& sender = senders_[0];
    for (; sender.machine && sender.machine->wants_credits() && !free_slots_.empty();
         free_slots_.pop_front()) {
      sender.machine->give_credit(free_slots_.front());
    }
    if (outcome_) return;
    if (sender.outcome) {
      outcome_ = sender.outcome;
    } else if (sender.machine && sender.machine->state() == Machine::State::failed) {
      outcome_ = {Status::failed, sender.machine->failure()};
    } else if (!sender.machine && !sender.may_return) {
      outcome_ = {Status::failed, sender.failure};
    }
  }

  std::uint64_t first_id_ = 0;
  /// Handed on, dropped, or settled elsewhere.
  RangeSet seen_;
};

}  // namespace

std::unique_ptr<Collector> make_frame_collector(Duration timeout) {
  return std::make_unique<FrameCollector>(timeout);
}

}  // namespace framewire::protocol
