#pragma once

#include <functional>

#include "framewire/transform.h"

namespace framewire {

/// A rule that joins a transform to the one whose output it takes, wherever `can_follow` lets its step follow
/// those. The first's type then binds and makes them all.
FusionRule join_chains(std::function<bool(const StepGroup& steps, const StepConfig& next)> can_follow);

}  // namespace framewire
