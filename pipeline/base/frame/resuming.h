// Where a stream goes on, from what each of a node's sinks has of it.
#pragma once

#include "pipeline/base/frame/source_port.h"

namespace framewire {

/// A sink that gets only some frames cannot tell by its IDs which it lacks. But frames come in order, so it
/// lacks none before its last. Moves its floor there, and returns the frames that were withheld from it.
std::vector<Range> read_past_gaps(Downstream& sink, const StreamInfo& stream);

/// Adds one sink to `all`. The stream goes on with each frame that any of them lacks.
void combine(Downstream& all, Downstream sink);

/// What a source that can begin anywhere passes over, of a stream of at most `frames`.
ResumePoint settled_start(ResumePoint sinks_have, std::uint64_t first_id, std::uint64_t frames);

}  // namespace framewire
