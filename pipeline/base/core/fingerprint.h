#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace framewire {

/// Boils facts down to a number that changes when any of them does. It is stored, so it may never change
/// for the same facts.
class Fingerprint {
 public:
  Fingerprint& add(std::string_view text);
  Fingerprint& add(std::uint64_t number) { return add(std::to_string(number)); }
  /// Which file it is, its size and when it was last written, but not its contents.
  Fingerprint& add_file(const std::filesystem::path& path);

  std::array<std::uint64_t, 2> value() const;

 private:
  std::string facts_;
};

}  // namespace framewire
