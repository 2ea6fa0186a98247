// Puts frames together from several senders, in order, with one window of IDs for all of them.
#include <fmt/core.h>

#include <algorithm>

#include "pipeline/base/core/fingerprint.h"
#include "pipeline/base/core/limits.h"
#include "pipeline/transport/protocol/band_layout.h"
#include "pipeline/transport/protocol/band_past.h"
#include "pipeline/transport/protocol/collector.h"

namespace framewire::protocol {
namespace {

class BandCollector final : public Collector {
 public:
  BandCollector(const BandOptions& options, Duration timeout)
      : Collector(options.senders, timeout),
        options_(options),
        layout_(options.senders, options.shape),
        bands_(options.senders) {}

  Admission judge(const Hello& hello, TimePoint now) const override {
    using enum Admission::Action;
    const bool has_bands = (hello.features & kBands) != 0 && hello.band < senders_.size();
    if (first_ && has_bands) {
      const Sender& sender = senders_[hello.band];
      if (is_same_source(sender, hello)) return judge_return(hello.band, hello);
      const bool belongs = hello.joint_identity != StreamIdentity{} && !outcome_ &&
                           hello.joint_identity == (stream_ ? stream_->identity : first_->joint_identity);
      if (!belongs && (hello.stream_name != first_->stream_name || !is_running())) return judge_stranger(now);
      if (sender.outcome) return {wait};
      if (sender.machine) {
        return {refuse, 0, {RefusalCode::unavailable, fmt::format("another sender has band {}", hello.band)}};
      }
      if (stream_ && sender.hello && (sender.hello->features & hello.features & kResume) != 0)
        return {refuse, 0, {RefusalCode::out_of_step, another_source(hello.band)}};
    }
    try {
      BandLayout(layout_).add(hello);
      if (first_ && hello.first_id != first_->first_id) {
        throw InputError(
            fmt::format("the other senders' IDs begin at {}, and this one's at {}; give all the "
                        "same 'first_id'",
                        first_->first_id, hello.first_id));
      }
    } catch (const InputError& error) {
      return {refuse, 0, {RefusalCode::stream, error.what()}};
    }
    return {join, hello.band};
  }

  Range region_of(std::size_t sender) const override { return layout_.region_of(sender); }
  TimePoint deadline() const override { return std::min(Collector::deadline(), next_check_); }

 private:
  /// A frame that has a slot and awaits its bands. The masks have a bit for each.
  struct PartialFrame {
    FrameStamp stamp;
    std::uint32_t slot = 0;
    std::uint32_t arrived = 0;
    std::uint32_t recalled = 0;
    std::optional<TimePoint> begun{};
    TimePoint recalled_at{};
  };
  struct BandState {
    /// Its connection has had credits for the frames below this.
    std::uint64_t credited_until = 0;
    /// Whether its connection has told what it has.
    bool told_history = false;
    /// Set by a missed deadline. Frames do not wait for it until it has caught up.
    bool lagging = false;
    /// Whether its source has been compared with the recording's.
    bool checked = false;
  };

  static std::uint32_t bit(std::size_t band) { return 1U << band; }
  std::size_t band_of(const Sender& sender) const {
    return static_cast<std::size_t>(&sender - senders_.data());
  }

  static bool is_same_source(const Sender& sender, const Hello& hello) {
    return sender.hello && (hello.features & kResume) != 0 &&
           sender.hello->stream_identity == hello.stream_identity && sender.hello->shape == hello.shape &&
           sender.hello->dtype == hello.dtype && continues(stream_of(hello), stream_of(*sender.hello));
  }

  /// Its IDs count from its own start, so its frames are not those that the others took at the same time.
  static std::string another_source(std::size_t band) {
    return fmt::format(
        "band {} of the running stream began with another source; start all the modules together", band);
  }

  /// The same for sources that only a recording remembers.
  void turn_away_other_sources() {
    for (Sender& sender : senders_) {
      if (!sender.machine || !sender.hello || !sender.machine->has(kResume)) continue;
      if (std::exchange(bands_[band_of(sender)].checked, true)) continue;
      if (past_.had_another_source(band_of(sender), source_of(*sender.hello)))
        sender.machine->abort({another_source(band_of(sender))});
    }
  }

  /// A source that begins anew may only join senders that are under way. Else all have begun anew.
  bool is_running() const {
    return !outcome_ &&
           std::ranges::any_of(senders_, [](const Sender& one) { return one.machine && !one.outcome; });
  }

  void greet(Sender& sender, const Hello& hello, TimePoint now) override {
    if (!first_) {
      first_ = hello;
      gathered_by_ = now + timeout_;
      next_id_ = horizon_ = hello.first_id;
    }
    bands_[hello.band] = {};
    continued_late_ |= stream_ && !sender.hello && hello.continued != 0;
    if (is_same_source(sender, hello)) return;
    layout_.add(hello);
    sender.history = History(hello.first_id);
    if (begun_) tell_past(sender, !sender.hello || hello.joint_identity == terms_.joint_identity);
  }

  /// Gives a fate to all the sender's frames that the stream has passed.
  void tell_past(Sender& sender, bool was_here_before_us) {
    if (was_here_before_us) {
      for (const Range& completed : past_.frames_with(band_of(sender))) tell(sender, completed, "");
    }
    RangeSet open;
    for (const PartialFrame& frame : partial_frames_) open.insert({frame.stamp.id, 1});
    for (const Range& passed : open.missing_from({first_id(), next_id_ - first_id()}))
      tell(sender, passed, kLate);
  }

  std::uint64_t first_id() const { return first_ ? first_->first_id : 0; }

  /// The stream takes its name and labels from its lowest band. Its identity is that which a sender has
  /// been given before, or else stands for those of all the bands.
  void describe_stream() {
    Fingerprint bands;
    std::optional<StreamIdentity> given;
    TextMap identities;
    for (const Sender& sender : senders_) {
      if (!sender.hello) continue;
      if (!stream_) stream_ = stream_of(*sender.hello);
      bands.add(sender.hello->stream_identity[0]).add(sender.hello->stream_identity[1]);
      identities[kBandPrefix + std::to_string(band_of(sender))] = source_of(*sender.hello);
      if (sender.hello->joint_identity != StreamIdentity{}) given = sender.hello->joint_identity;
      stream_->continued |= sender.hello->continued != 0;
    }
    if (!stream_) return;
    stream_->identity = given.value_or(bands.value());
    stream_->format = layout_.whole();
    stream_->fields = common_fields();
    stream_->attributes[kBandsAttribute] = std::to_string(senders_.size());
    // Which bands are here first may differ after a restart, so each one's maps count in its own identity.
    std::erase_if(stream_->attributes, [](const auto& entry) {
      return entry.first.starts_with(kBandPrefix) || entry.first.starts_with(kMapPrefix);
    });
    stream_->attributes.merge(identities);
    layout_.describe_invalid(stream_->attributes);
    terms_.joint_identity = stream_->identity;
  }

  std::vector<Field> common_fields() const {
    std::optional<std::vector<Field>> common;
    for (const Sender& sender : senders_) {
      if (!sender.hello) continue;
      if (!common) common = sender.hello->fields;
      if (*common != sender.hello->fields || common->size() == kMaxFields) common->clear();
    }
    common.value().insert(common->begin(), {kMissingBandsField, DType::u64});
    return *common;
  }

  static std::string source_of(const Hello& hello) {
    Fingerprint source;
    source.add(hello.stream_identity[0]).add(hello.stream_identity[1]);
    for (const auto& [name, hash] : attributes_under(hello.attributes, kMapPrefix))
      source.add(name).add(hash);
    return fmt::format("{:016x}", source.value()[0]);
  }

  void take_over(const ResumePoint& earlier) override { past_ = BandPast(earlier, first_id()); }

  void absorb(Sender& sender, const ReceiverMachine::Actions& news, TimePoint now) override {
    BandState& band = bands_[band_of(sender)];
    for (const Arrival& arrival : news.arrivals) {
      // It had a credit, and no frame is handed on while a credit for it is open.
      PartialFrame& frame = *std::ranges::lower_bound(partial_frames_, arrival.frame.id, {},
                                                      [](const PartialFrame& one) { return one.stamp.id; });
      if (frame.arrived == 0 || arrival.frame.time_ns < frame.stamp.time_ns)
        frame.stamp.time_ns = arrival.frame.time_ns;
      // Those of the lowest band.
      if (frame.stamp.fields.empty() ||
          (!arrival.frame.fields.empty() && frame.arrived % bit(band_of(sender)) == 0))
        frame.stamp.fields = arrival.frame.fields;
      frame.arrived |= bit(band_of(sender));
      if (!frame.begun) frame.begun = now;
      horizon_ = std::max(horizon_, arrival.frame.id + 1);
      band.lagging = false;
      ++sender.frames;
    }
    for (const Gap& gap : news.gaps) {
      sender.history.note(gap.ids, gap.reason);
      horizon_ = std::max(horizon_, gap.ids.end());
      note_position(band, gap.ids.end());
      last_gap_reason_ = gap.reason;
    }
    for (const Settled& settled : news.settled) {
      for (const Range& ids : settled.ids) {
        sender.history.note(ids, settled.reason);
        horizon_ = std::max(horizon_, ids.end());
      }
    }
    for (const Floor& floor : news.floors) {
      sender.history.merge(floor);
      horizon_ = std::max(horizon_, floor.id);
      band.told_history = true;
      note_position(band, floor.next_id);
    }
  }

  void note_position(BandState& band, std::uint64_t next_id) const {
    if (partial_frames_.empty() || next_id >= partial_frames_.front().stamp.id) band.lagging = false;
  }

  RangeSet frames_under_way(const Sender& sender) const override {
    RangeSet ids;
    for (const auto& [id, bands] : contributors_) {
      if ((bands & bit(band_of(sender))) != 0) ids.insert({id, 1});
    }
    for (const PartialFrame& frame : partial_frames_) {
      if ((frame.arrived & bit(band_of(sender))) != 0) ids.insert({frame.stamp.id, 1});
    }
    return ids;
  }

  void reclaim(Sender& /*sender*/) override {}

  void answer(std::uint64_t id, const std::string& fate, TimePoint now) override {
    last_done_ = now;
    const auto contributors = contributors_.extract(id);
    if (contributors) answer_bands(id, contributors.mapped(), fate);
  }

  void answer_bands(std::uint64_t id, std::uint32_t bands, const std::string& fate) {
    for (Sender& sender : senders_) {
      if ((bands & bit(band_of(sender))) == 0) continue;
      if (sender.machine && sender.machine->carried(id) && !sender.history.knows(id)) {
        sender.history.note({id, 1}, fate);
        sender.machine->answer(id, fate);
      } else {
        tell(sender, {id, 1}, fate);
      }
    }
  }

  void act(TimePoint now) override {
    next_check_ = TimePoint::max();
    if (!stream_) return gather(now);
    if (outcome_ || terms_.slots == 0) return;
    if (continued_late_ && past_.has_lost_frames()) {
      outcome_ = {Status::failed, Failure::from(FramesLost(
                                      "its recording has lost frames, as the log says, and a band's sender "
                                      "no longer has them; start all the modules again"))};
      return;
    }
    turn_away_other_sources();
    for (const Sender& sender : senders_) horizon_ = std::max(horizon_, promised_end(sender).value_or(0));
    if (begun_ || begin(now)) {
      do {
        open_frames(now);
      } while (close_oldest(now));
      give_credits();
    }
    find_outcome(now);
  }

  void gather(TimePoint now) {
    if (!first_) return;
    const bool all_here =
        std::ranges::all_of(senders_, [](const Sender& one) { return one.machine != nullptr; });
    if (all_here || has_passed(gathered_by_, now)) describe_stream();
  }

  bool has_passed(TimePoint time, TimePoint now) {
    if (now < time) next_check_ = std::min(next_check_, time);
    return now >= time;
  }

  bool is_ready(const Sender& sender) const {
    return sender.machine && sender.machine->accepted() &&
           (bands_[band_of(sender)].told_history || !sender.machine->has(kResume));
  }

  /// After a restart here, the stream goes on from the first frame that any sender still has.
  bool begin(TimePoint now) {
    const bool continued = stream_ && stream_->continued;
    std::optional<std::uint64_t> lowest;
    std::uint64_t completed = 0;
    for (const Sender& sender : senders_) {
      // In a stream that is taken up, a band that is not back yet has as long as one that has just left.
      if (!sender.machine && past_.is_unfinished(continued) &&
          !has_passed(gathered_by_ + options_.deadline, now))
        return false;
      if (!sender.machine) continue;
      completed = std::max(completed, sender.history.tally().completed);
      if (!is_ready(sender)) return false;
      // The others cannot go back for a band that begins anew.
      if (continued && past_.is_unknown() &&
          sender.hello.value_or(Hello{}).joint_identity == StreamIdentity{})
        continue;
      lowest = std::min(lowest.value_or(kUnspecified), sender.history.known().first_missing(first_id()));
    }
    if (!lowest) return false;
    // Frames that the senders have only dropped are no sign of an earlier receiver.
    next_id_ = std::max(past_.end(), continued ? *lowest : first_id());
    horizon_ = std::max(horizon_, next_id_);
    actions_.earlier.push_back({next_id_, past_.tally(next_id_, completed)});
    for (Sender& sender : senders_) tell_past(sender, true);
    return begun_ = true;
  }

  /// Whether more of its bands may come.
  bool is_alive(const Sender& sender, TimePoint now) {
    if (sender.outcome || !sender.hello) return false;
    return sender.machine || (sender.may_return && !has_passed(sender.left_at + options_.deadline, now));
  }

  void open_frames(TimePoint now) {
    for (; !free_slots_.empty(); free_slots_.pop_front()) {
      skip_what_nobody_has(now);
      partial_frames_.push_back({{next_id_++, 0}, free_slots_.front()});
    }
  }

  /// In one step, since a gap can be as long as a sender likes.
  void skip_what_nobody_has(TimePoint now) {
    std::uint64_t end = horizon_;
    for (const Sender& sender : senders_) {
      if (end > next_id_ && is_alive(sender, now))
        end = std::min(end, sender.history.known().first_missing(next_id_));
    }
    if (end <= next_id_ || stranded_since()) return;
    drop_unsent({next_id_, end - next_id_});
    next_id_ = end;
  }

  void drop_unsent(Range ids) {
    std::string reason;
    for (Sender& sender : senders_) {
      if (reason.empty()) reason = sender.history.fate_of(ids.first).value_or("");
      tell(sender, ids, kLate);
    }
    actions_.gaps.push_back({ids, reason.empty() ? last_gap_reason_ : reason});
  }

  void give_credits() {
    for (Sender& sender : senders_) {
      if (!is_ready(sender) || !sender.machine->wants_credits()) continue;
      const std::size_t band = band_of(sender);
      std::uint64_t& until = bands_[band].credited_until;
      const auto id_of = [](const PartialFrame& one) { return one.stamp.id; };
      for (auto next = std::ranges::lower_bound(partial_frames_, until, {}, id_of);
           next != partial_frames_.end(); ++next) {
        if (((next->arrived | next->recalled) & bit(band)) != 0 || sender.history.knows(next->stamp.id))
          continue;
        sender.machine->give_credit(next->slot, next->stamp.id,
                                    static_cast<std::uint32_t>(region_of(band).first));
      }
      until = next_id_;
    }
  }

  /// Hands the oldest frame on if it is whole or has waited long enough, and says whether it did.
  bool close_oldest(TimePoint now) {
    if (partial_frames_.empty() || partial_frames_.front().stamp.id >= horizon_) return false;
    PartialFrame& oldest = partial_frames_.front();
    if (!oldest.begun) oldest.begun = now;
    std::uint32_t awaited = 0;
    std::uint32_t credited = 0;
    for (Sender& sender : senders_) {
      const std::size_t band = band_of(sender);
      if ((oldest.arrived & bit(band)) != 0) continue;
      const bool has_credit = sender.machine && sender.machine->has_credit_for(oldest.stamp.id);
      const bool returned = !has_credit && sender.machine && !sender.machine->closed() &&
                            bands_[band].credited_until > oldest.stamp.id;
      if (has_credit) credited |= bit(band);
      if (!returned && !bands_[band].lagging && !sender.history.knows(oldest.stamp.id) &&
          (is_alive(sender, now) || (stranded_since() && sender.may_return && sender.hello)))
        awaited |= bit(band);
    }
    if ((awaited & ~oldest.recalled) != 0 && !is_overdue(*oldest.begun, now)) return false;
    if (credited != 0) {
      recall(oldest, credited, awaited, now);
      return false;
    }
    hand_on(oldest);
    partial_frames_.pop_front();
    return true;
  }

  /// A sender whose window is full of frames that our steps have yet to finish is not late.
  bool is_overdue(TimePoint begun, TimePoint now) {
    if (stranded_since() || under_way_ > terms_.holds) return false;
    return has_passed(std::max(begun, last_done_) + options_.deadline, now);
  }

  /// Nothing may read or fill a slot that a sender can still write.
  void recall(PartialFrame& frame, std::uint32_t credited, std::uint32_t late, TimePoint now) {
    if ((credited & ~frame.recalled) != 0) frame.recalled_at = now;
    const bool ignored = has_passed(frame.recalled_at + options_.deadline, now);
    for (Sender& sender : senders_) {
      const std::size_t band = band_of(sender);
      if ((credited & bit(band)) == 0 || sender.machine->closed()) continue;
      if ((frame.recalled & bit(band)) == 0) {
        bands_[band].lagging |= (late & bit(band)) != 0;
        sender.machine->recall_oldest_credit();
      } else if (ignored) {
        sender.machine->lose(
            {fmt::format("lost the sender of band {}: it neither sent frame {} nor returned "
                         "its credit within 'deadline'",
                         band, frame.stamp.id)});
      }
    }
    frame.recalled |= credited | late;
  }

  void hand_on(PartialFrame& frame) {
    const Range id{frame.stamp.id, 1};
    if (frame.arrived == 0) {
      drop_unsent(id);
      free_slots_.push_back(frame.slot);
      return;
    }
    std::uint32_t missing_bands = 0;
    for (Sender& sender : senders_) {
      if ((frame.arrived & bit(band_of(sender))) != 0) continue;
      missing_bands |= bit(band_of(sender));
      ++sender.missed;
      if (sender.hello) tell(sender, id, kLate);
    }
    incomplete_ += missing_bands != 0 ? 1 : 0;
    if (missing_bands != 0 && options_.drop_incomplete) {
      answer_bands(id.first, frame.arrived, kIncomplete);
      actions_.gaps.push_back({id, kIncomplete});
      free_slots_.push_back(frame.slot);
      return;
    }
    for (const Range& bytes : layout_.outside(frame.arrived)) actions_.fills.push_back({frame.slot, bytes});
    contributors_.emplace(id.first, frame.arrived);
    publish({frame.stamp, frame.slot, missing_bands});
  }

  void find_outcome(TimePoint now) {
    if (std::ranges::any_of(senders_, [&](const Sender& sender) { return is_alive(sender, now); })) return;
    const auto may_return = [](const Sender& one) { return one.hello && one.may_return && !one.outcome; };
    if (!saw_end() && std::ranges::any_of(senders_, may_return)) return;
    if (begun_ && (partial_frames_.empty() ? next_id_ : partial_frames_.front().stamp.id) < horizon_) return;
    // A module that fails costs its band, as one that dies does. The stream fails only if all have.
    std::optional<Outcome> best;
    for (const Sender& sender : senders_) {
      if (!sender.hello) continue;
      const Outcome own = sender.outcome.value_or(Outcome{Status::failed, sender.failure});
      if (!best || best->status == Status::failed || own.status == Status::interrupted) best = own;
    }
    outcome_ = best;
  }

  BandOptions options_;
  BandLayout layout_;
  std::vector<BandState> bands_;
  std::optional<Hello> first_;
  TimePoint gathered_by_;
  BandPast past_;
  /// Whether a band whose frames an earlier process acknowledged has come after the stream was described.
  bool continued_late_ = false;
  bool begun_ = false;

  std::deque<PartialFrame> partial_frames_;
  std::uint64_t next_id_ = 0;
  /// Every frame below this is known to have been captured.
  std::uint64_t horizon_ = 0;
  /// The bands in each frame that is in the steps.
  std::map<std::uint64_t, std::uint32_t> contributors_;
  /// For frames whose own reason a history has folded into its counts.
  std::string last_gap_reason_ = kIncomplete;
  TimePoint last_done_;
  TimePoint next_check_ = TimePoint::max();
};

}  // namespace

std::unique_ptr<Collector> make_band_collector(const BandOptions& options, Duration timeout) {
  return std::make_unique<BandCollector>(options, timeout);
}

}  // namespace framewire::protocol
