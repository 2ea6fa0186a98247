#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "pipeline/frame/format.h"

namespace framewire {

using TextMap = std::map<std::string, std::string>;

/// One acquisition. All of this travels with it from node to node.
struct StreamInfo {
  /// Tells a stream that is resumed from a new one of the same name.
  std::array<std::uint64_t, 2> identity{};
  std::string name;
  /// The user's own labels.
  TextMap metadata;
  /// Facts that steps need, such as the units of the axes.
  TextMap attributes;
  FrameFormat format;
  std::uint64_t first_id = 0;
  std::optional<std::uint64_t> expected_frames;
  /// When this node began the stream, in UTC.
  std::int64_t started_ns = 0;
};

/// What identifies one frame.
struct FrameStamp {
  std::uint64_t id = 0;
  /// Capture time, in UTC.
  std::int64_t time_ns = 0;
};

}  // namespace framewire
