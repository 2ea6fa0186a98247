#pragma once

#include "apps/judge/verdicts.h"
#include "apps/link_trials/access.h"

namespace framewire::judge {

/// `doctor --listen`. Whichever comes first, it judges a sender that connects to `address`, or serves the
/// trials of another doctor and returns nothing. See SenderListener for `judges_any`.
std::optional<Judgement> judge_or_serve_trials(const Address& address, const trials::Access& access,
                                               bool judges_any);

}  // namespace framewire::judge
