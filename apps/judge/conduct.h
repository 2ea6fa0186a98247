#pragma once

#include "apps/judge/tapped_link.h"
#include "apps/judge/verdicts.h"

namespace framewire::judge {

/// Judges the rules for which a receiver would not end the connection: reserved fields, the order of IDs,
/// the reasons of gaps and the pace of heartbeats.
class Conduct {
 public:
  /// `timeout` is the receiver's.
  Conduct(protocol::Hello hello, Duration timeout, TimePoint now, Verdicts& verdicts);

  void hear(const TappedLink::Heard& heard, std::uint64_t credits_issued, TimePoint now);
  /// Call while the sender should be heard from.
  void check_silence(TimePoint now);

  Duration longest_silence() const { return longest_silence_; }
  /// Whether the sender has given every ID that its hello promised.
  bool has_offered_all() const { return offered_.count() >= hello_.expected_frames; }
  bool has_offered(Range ids) const { return offered_.overlaps(ids); }
  bool has_said_end() const { return has_said_end_; }
  bool has_damaged_fields() const { return has_damaged_fields_; }

 private:
  bool has_checksums() const { return protocol::checksum_on_offer(hello_) != ChecksumKind::none; }
  void check_hello();
  void check_frame(const TappedLink::Frame& frame);
  void check_gap(const protocol::Gap& gap);
  void check_within_stream(Range ids);

  protocol::Hello hello_;
  Duration timeout_;
  Verdicts& verdicts_;
  TimePoint heard_at_;
  Duration longest_silence_{};
  /// In frames and in gaps.
  RangeSet offered_;
  std::optional<std::uint64_t> last_id_;
  bool has_said_end_ = false;
  bool has_damaged_fields_ = false;
};

}  // namespace framewire::judge
