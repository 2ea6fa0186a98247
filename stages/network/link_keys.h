#pragma once

#include "framewire/step.h"
#include "pipeline/engine/step/running.h"
#include "pipeline/transport/endpoint/endpoint_context.h"
#include "pipeline/transport/link/link.h"

namespace framewire {

KeyKind gpudirect_kind();
/// std::vector<AddressRange>
KeyKind ranges_kind();

/// `listen` and `connect`, then `own`, then the other keys that `send` and `receive` share.
std::vector<Key> with_link_keys(LinkRole role, std::vector<Key> own);

/// One for each address. Throws a KeyError for keys that contradict each other.
std::vector<LinkOptions> links_of(const StepConfig& config, LinkRole role);
/// Adds what depends on how the step is run, and returns what its end of the link needs.
EndpointContext prepare_link(const StepConfig& config, const StepContext& context, LinkOptions& options);

/// How large a ring an RDMA device can register, if the links may use one and there is a limit.
std::optional<RingLimit> registration_limit(const std::vector<LinkOptions>& links,
                                            const RingRequest& request);

Staging staging_of(const LinkOptions& options);

/// Throws if `gpudirect: require` is set and the frames are not in GPU memory.
void check_gpudirect_memory(const StepConfig& config, const LinkOptions& options, const Ring& ring);

}  // namespace framewire
