// What the engine and the metrics know of sources that put their frames together from packets.
#pragma once

#include <string_view>

namespace framewire {

/// How many packets of a frame were filled in. A sum has the total of its frames'.
inline constexpr const char* kMissingPacketsField = "missing_packets";

/// In the source's summary, before what became of so many packets.
inline constexpr std::string_view kPacketsPrefix = "packets_";
inline constexpr const char* kSocketDropsFigure = "socket_drops";

}  // namespace framewire
