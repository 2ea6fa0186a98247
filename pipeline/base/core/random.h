#pragma once

#include <cstdint>
#include <random>

namespace framewire {

/// An unpredictable number that is never zero, for epochs and other identities.
inline std::uint64_t random_identity() {
  std::random_device source;
  return std::uniform_int_distribution<std::uint64_t>(1)(source);
}

}  // namespace framewire
