#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <functional>

#include "pipeline/base/core/text.h"

namespace framewire {

/// Runs a simulation for FRAMEWIRE_SCHEDULES seeds from FRAMEWIRE_FIRST_SEED on, or until one fails. Returns
/// how many were asked for.
inline unsigned for_each_seed(const std::function<void(unsigned)>& simulate) {
  const auto setting = [](const char* name, unsigned usual) {
    const char* text = std::getenv(name);
    return static_cast<unsigned>(parse_integer(text != nullptr ? text : "").value_or(usual));
  };
  const unsigned first = setting("FRAMEWIRE_FIRST_SEED", 0);
  const unsigned count =
      setting("FRAMEWIRE_SCHEDULES", setting("FRAMEWIRE_SANITIZED", 0) != 0 ? 300 : 10'000);
  for (unsigned seed = first; seed < first + count && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("FRAMEWIRE_FIRST_SEED=" + std::to_string(seed));
    EXPECT_NO_THROW(simulate(seed));
  }
  return count;
}

}  // namespace framewire
