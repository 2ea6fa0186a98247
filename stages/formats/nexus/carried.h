// What a master file says of its instrument, its sample and its source. It travels with the stream, so
// that a recording on any node can say it again.
#pragma once

#include "framewire/attributes.h"
#include "framewire/format.h"

namespace framewire::nexus {

struct Entry;
struct Item;

/// A Tree, with the groups instrument, instrument/detector, instrument/beam, sample and source.
inline constexpr const char* kCarriedAttribute = "nexus.entry";

/// Leaves out all that steps could make untrue: what has a value for each of the `frames` or for each of a
/// frame's pixels, and what the stream's other attributes say.
void carry_over(const Entry& entry, const std::vector<std::uint64_t>& frames, const FrameFormat& format,
                TextMap& attributes);

/// As far as it is true of frames of that format.
std::map<std::string, Item> carried_for(const TextMap& attributes, const FrameFormat& format);

/// What two values of that attribute both say.
std::string carried_by_both(std::string_view one, std::string_view other);

}  // namespace framewire::nexus
