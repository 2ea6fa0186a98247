#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <span>
#include <string_view>

namespace framewire::protocol {

/// A nonce, or a proof.
using TokenBytes = std::array<std::uint8_t, 32>;

TokenBytes random_nonce();

/// A secret that two nodes share. It proves who they are, and encrypts nothing.
class Token {
 public:
  /// White space around `secret` is left out. Throws an InputError if it is too short.
  explicit Token(std::string_view secret);
  /// Throws an InputError.
  static Token from_file(const std::filesystem::path& path);

  /// HMAC-SHA-256 of `parts`, one after the other.
  TokenBytes prove(std::initializer_list<std::span<const std::byte>> parts) const;
  /// In constant time.
  static bool same(const TokenBytes& one, const TokenBytes& other);

 private:
  TokenBytes key_{};
};

}  // namespace framewire::protocol
