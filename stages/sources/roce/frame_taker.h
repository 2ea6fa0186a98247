#pragma once

#include <deque>

#include "pipeline/base/core/clock.h"
#include "stages/sources/roce/landing.h"
#include "stages/sources/roce/numbering.h"
#include "stages/sources/roce/unloader.h"

namespace framewire::roce {

/// Copies frames from the landing ring to the engine's, and judges them.
///
/// A CRC with a count beside it proves a frame by itself. Marks show only that every place was written, not
/// by which lap. So each visit to a slot, which copies a frame and renews its marks, is held until there is
/// proof that the sender had not come round by its end. Notices that had come by then prove nothing, since
/// the next may be lost. One that comes afterwards does.
class FrameTaker {
 public:
  FrameTaker(const Layout& layout, Landing& landing, Unloader& unloader, Intake& intake,
             Numbering& numbering);

  /// Does what can be done now, and says whether there was anything.
  bool work();
  /// When work() must be called, even if nothing happens.
  TimePoint deadline() const { return held_.empty() ? TimePoint::max() : quiet_at_; }
  bool has_backlog() const { return !waiting_.empty(); }
  bool has_heard() const { return newest_ >= 0; }
  /// Settles the frames that have come so far.
  void finish();

  std::uint64_t copies() const { return copies_; }
  std::uint64_t crc_failures() const { return crc_failures_; }
  double busy_s() const { return busy_.seconds(); }

 private:
  struct Turn {
    Notice notice;
    /// Else its notice was lost, and only its marks need renewing.
    bool took_receive = true;
  };

  bool listen();
  void queue(const Notice& notice);
  void shed_overwritten();
  bool visit(bool may_wait);
  void judge(Verdict& verdict);
  Turn take_turn();
  bool prove_by_silence();
  void settle_held(bool in_time);
  void settle(const Verdict& verdict);
  bool is_clear_of(std::int64_t turn, std::int64_t sender) const;
  std::int64_t& marked_for(std::int64_t turn) { return marked_for_[static_cast<std::size_t>(turn % slots_)]; }

  const Layout& layout_;
  Landing& landing_;
  Unloader& unloader_;
  Intake& intake_;
  Numbering& numbering_;
  const std::int64_t slots_;
  std::vector<Notice> heard_;
  std::int64_t newest_ = -1;
  std::deque<Turn> waiting_;
  std::deque<Verdict> held_;
  TimePoint quiet_at_;
  /// For each slot, the turn before which its marks are known to have been set, and after the turn a lap
  /// earlier.
  std::vector<std::int64_t> marked_for_;
  std::uint64_t copies_ = 0;
  std::uint64_t crc_failures_ = 0;
  BusyClock busy_;
};

}  // namespace framewire::roce
