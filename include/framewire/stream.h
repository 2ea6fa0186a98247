#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framewire/attributes.h"
#include "framewire/format.h"
#include "framewire/number.h"

namespace framewire {

using StreamIdentity = std::array<std::uint64_t, 2>;

/// A number that each frame of a stream has.
struct Field {
  std::string name;
  /// i64, u64 or f64.
  DType dtype = DType::f64;
  std::string unit{};

  bool operator==(const Field&) const = default;
};

/// A bit for each band whose rows were filled in, as its sender was late or lost. It is a stream's first
/// field.
inline constexpr const char* kMissingBandsField = "missing_bands";
/// How many of the source's frames a sum holds.
inline constexpr const char* kSummedField = "summed";

inline bool has_bands(const std::vector<Field>& fields) {
  return !fields.empty() && fields.front().name == kMissingBandsField;
}
/// Whether a stream with those attributes has that field.
bool implies_bands(const TextMap& attributes);
std::optional<std::size_t> find_field(const std::vector<Field>& fields, std::string_view name);
/// Throws an InputError unless they are within the limits, and have names of their own that a file can hold.
void check_fields(const std::vector<Field>& fields);

/// One acquisition.
struct StreamInfo {
  /// Tells a stream that is resumed from a new one of the same name.
  StreamIdentity identity{};
  std::string name;
  /// The user's own labels.
  TextMap metadata;
  /// Facts that steps need, such as the units of the axes.
  TextMap attributes;
  FrameFormat format;
  std::uint64_t first_id = 0;
  std::optional<std::uint64_t> expected_frames;
  /// Whether it can come again after this process has died, to be taken up where it stopped.
  bool resumable = false;
  /// Whether frames of it were acknowledged before, which its source may no longer have.
  bool continued = false;
  std::vector<Field> fields{};

  // The rest is this node's own, and does not travel.
  /// When it began the stream, in UTC, and how many it had begun earlier in that second.
  std::int64_t started_ns = 0;
  std::uint32_t earlier_that_second = 0;
  /// Counts its streams from 1.
  std::uint64_t number = 1;
  /// Differs whenever the transforms that its frames have been through, or their input files, do.
  /// 0 with none.
  std::uint64_t recipe = 0;
  /// Differs whenever the keys of those transforms do, or of the step that sees it if that makes a table.
  std::uint64_t steps = 0;
  /// Whether a step that lets only some frames on comes before the one that sees it.
  bool gated = false;
  /// Whether this node compressed the frames that the step takes, so that they need no checking.
  bool encoded_here = false;
  /// What that step takes, as text, and not compressed.
  std::string step_input{};
  /// This node's config, for recordings that keep it.
  std::string config_text{};
};

/// What each frame has beside its values.
struct FrameStamp {
  std::uint64_t id = 0;
  /// Capture time, in UTC.
  std::int64_t time_ns = 0;
  /// One for each of the stream's fields, and of that type.
  std::vector<Number> fields{};
  /// The length of a value that is no plain array.
  std::uint32_t bytes = 0;
};

/// The value of kMissingBandsField, or 0 if `fields` lack it.
inline std::uint32_t missing_bands_of(const std::vector<Field>& fields, const FrameStamp& frame) {
  return has_bands(fields) ? static_cast<std::uint32_t>(frame.fields.front().bits()) : 0;
}

/// The values are those on the wire.
enum class Status : std::uint8_t { ok = 0, interrupted = 1, failed = 2 };

const char* name_of(Status status);

/// A live key's new value.
struct KeyChange {
  /// The first frame that it holds for.
  std::uint64_t from_frame = 0;
  /// STEP.KEY.
  std::string key;
  /// As it was written.
  std::string value;

  bool operator==(const KeyChange&) const = default;
};

/// How a stream has ended, once every sink has finished.
struct StreamEnd {
  Status status = Status::ok;
  /// Whether it has all the frames that it was meant to have, but for those that were counted as dropped.
  bool finished = false;
  std::uint64_t completed = 0;
  std::map<std::string, std::uint64_t> dropped{};
  /// For a sink that has been disabled.
  bool went_on_without = false;
};

}  // namespace framewire
