#pragma once

#include <cstdint>
#include <optional>

#include "stages/sources/roce/layout.h"

namespace framewire::roce {

/// A sender's word that it has finished a frame.
struct Notice {
  /// Counts the slots that the sender has filled or passed, so the slot is this modulo their number.
  std::int64_t turn = -1;
  /// The frame's place in the stream, as far as immediates tell.
  std::int64_t index = -1;
  /// The immediate's.
  std::optional<std::uint64_t> count{};
  /// Else the turn brings nothing to take: its notice was lost, or repeats the last.
  bool has_frame = true;
  /// Whether a SEND was shorter than a frame.
  bool is_short = false;
  std::int64_t time_ns = 0;
};

/// Makes notices of immediates, whose fields wrap, and some of which are lost.
class Sequence {
 public:
  explicit Sequence(const Layout& layout) : layout_(layout) {}

  /// Throws a RunError if it names a slot that does not exist.
  Notice next(std::uint32_t immediate);

  std::uint64_t restarts() const { return restarts_; }
  std::uint64_t repeats() const { return repeats_; }

 private:
  std::optional<std::int64_t> count_step(std::uint64_t count) const;
  std::int64_t turns_to(std::optional<std::uint64_t> slot, std::uint64_t count,
                        std::optional<std::int64_t> step) const;

  const Layout& layout_;
  Notice last_;
  std::uint64_t restarts_ = 0;
  std::uint64_t repeats_ = 0;
};

inline std::optional<std::uint64_t> bits_of(std::uint32_t immediate, const std::optional<Range>& field) {
  return field ? std::optional(low_bits(immediate >> field->first, field->count)) : std::nullopt;
}

}  // namespace framewire::roce
