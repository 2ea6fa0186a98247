#pragma once

#include "pipeline/transport/protocol/history.h"

namespace framewire::protocol {

/// What the sinks of a receiver that has restarted say of a stream of bands. Frames are handed on in order,
/// so each one before their last is settled.
class BandPast {
 public:
  BandPast() = default;
  BandPast(ResumePoint sinks, std::uint64_t first_id);

  /// The ID after the last frame that the sinks have.
  std::uint64_t end() const { return end_; }
  /// Whether a stream that has begun is to go on, so that any band which is not back yet is worth waiting
  /// for.
  bool is_unfinished(bool continued) const {
    return (continued || end_ > first_id_) && !sinks_.recorded.finished;
  }
  bool has_lost_frames() const { return sinks_.recorded.doubt == Doubt::lost_frames; }
  /// Whether no sink can say which frames an earlier process has had.
  bool is_unknown() const { return sinks_.sparse && end_ == first_id_; }
  bool had_another_source(std::size_t band, const std::string& source) const {
    const auto known = sinks_.recorded.bands.find(std::to_string(band));
    return known != sinks_.recorded.bands.end() && known->second != source;
  }
  /// The frames below end() that were completed with that band in them.
  std::vector<Range> frames_with(std::size_t band) const;
  /// The fates of all frames below `next_id`, of which some sender has seen `completed` acknowledged.
  Tally tally(std::uint64_t next_id, std::uint64_t completed) const;

 private:
  ResumePoint sinks_;
  std::uint64_t first_id_ = 0;
  std::uint64_t end_ = 0;
};

}  // namespace framewire::protocol
