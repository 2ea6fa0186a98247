#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

struct XXH3_state_s;

namespace framewire {

/// The 128-bit XXH3 of any number of bytes.
class ContentHash {
 public:
  ContentHash();

  void add(std::span<const std::byte> bytes);
  /// As `xxhsum -H2` prints it.
  std::string text() const;

 private:
  std::shared_ptr<XXH3_state_s> state_;
};

}  // namespace framewire
