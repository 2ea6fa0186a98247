#pragma once

#include "pipeline/link/link.h"
#include "pipeline/step/step_type.h"

namespace framewire {

/// `listen` and `connect`, then `own`, then the other keys that `send` and `receive` share.
std::vector<Key> with_link_keys(LinkRole role, std::vector<Key> own);

/// One for each address. Throws a KeyError for keys that contradict each other.
std::vector<LinkOptions> links_of(const StepConfig& config, LinkRole role);
/// Adds what depends on how the step is run.
void prepare_link(const StepConfig& config, const StepContext& context, LinkOptions& options);

/// How large a ring an RDMA device can register, if the links may use one and there is a limit.
std::optional<RingLimit> registration_limit(const std::vector<LinkOptions>& links,
                                            const RingRequest& request);

Staging staging_of(const LinkOptions& options);

/// Throws if `gpudirect: require` is set and the frames are not in GPU memory.
void check_gpudirect_memory(const StepConfig& config, const LinkOptions& options, const Ring& ring);

}  // namespace framewire
