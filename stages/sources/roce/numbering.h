#pragma once

#include "framewire/assembler.h"
#include "stages/sources/roce/notice.h"

namespace framewire::roce {

/// What became of a notice's frame.
struct Verdict {
  Notice notice;
  /// Null if it is whole, and then in `slot`.
  const char* reason = nullptr;
  std::optional<std::uint32_t> slot{};
  /// The trailer's, where the immediate has none.
  std::optional<std::uint64_t> count{};
  /// Whether the sender was near enough to have put a later frame in its place.
  bool was_close = false;
};

/// Gives each frame its ID, and the ledger every ID once. Verdicts come in the order of their notices.
class Numbering {
 public:
  struct Totals {
    std::uint64_t whole = 0;
    std::uint64_t incomplete = 0;
    /// Frames whose IDs were accounted for already.
    std::uint64_t repeats = 0;
    std::uint64_t restarts = 0;
  };

  Numbering(const Layout& layout, Intake& intake, std::uint64_t first_id)
      : layout_(layout), intake_(intake), first_id_(first_id), first_count_(layout.first_count) {}

  void settle(const Verdict& verdict);
  /// For the frames that were expected, and never heard of.
  void give_up_to(std::uint64_t frames);
  const Totals& totals() const { return totals_; }

 private:
  void settle_by_trailer(const Verdict& verdict, std::uint64_t count);
  bool has_restarted(std::int64_t index);
  void publish(const Verdict& verdict, std::int64_t index);
  void refuse(const Verdict& verdict, std::int64_t index, const char* reason);
  std::uint64_t drop_until(std::int64_t index, const char* reason);

  const Layout& layout_;
  Intake& intake_;
  std::uint64_t first_id_;
  /// Like every index, it counts from the stream's first frame.
  std::int64_t next_index_ = 0;
  Totals totals_;

  // For counts in the trailer.
  std::optional<std::uint64_t> first_count_;
  /// What the last such count added to its notice's index.
  std::int64_t correction_ = 0;
  /// Whole frames in a row whose counts rise, and yet are of the past.
  std::uint64_t rising_ = 0;
  std::int64_t last_behind_ = 0;
  /// Frames since the last whole one that could be given no ID.
  std::int64_t unnumbered_ = 0;
};

}  // namespace framewire::roce
