#pragma once

#include "apps/bench/cases.h"

namespace framewire::bench {

/// The cases that record, decode, replay and analyse u16 frames of `shape`, over so many `folders`. If
/// `writers` is 0, the cores decide how many.
std::vector<Case> job_cases(const Rig& rig, const Shape& shape, std::size_t folders, unsigned writers);

}  // namespace framewire::bench
