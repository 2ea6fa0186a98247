#include "pipeline/transport/protocol/token.h"

#include <fmt/core.h>
#include <sodium.h>

#include <fstream>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/log.h"

namespace framewire::protocol {
namespace {

// Anyone who sees one exchange can try guesses at leisure.
constexpr std::size_t kShortestToken = 16;
constexpr std::size_t kLongestToken = 4 * kKiB;
constexpr const char* kHowToMakeOne = "make one with 'head -c 32 /dev/urandom | base64 > FILE'";

void start_sodium() {
  if (::sodium_init() < 0) throw RunError("libsodium cannot start, as it finds no source of random numbers");
}

}  // namespace

TokenBytes random_nonce() {
  start_sodium();
  TokenBytes nonce{};
  ::randombytes_buf(nonce.data(), nonce.size());
  return nonce;
}

Token::Token(std::string_view secret) {
  constexpr std::string_view kSpace = " \t\r\n";
  secret.remove_prefix(std::min(secret.size(), secret.find_first_not_of(kSpace)));
  secret = secret.substr(0, secret.find_last_not_of(kSpace) + 1);
  if (secret.size() < kShortestToken || secret.size() > kLongestToken) {
    throw InputError(
        fmt::format("a token has {} to {} bytes; {}", kShortestToken, kLongestToken, kHowToMakeOne));
  }
  start_sodium();
  ::crypto_hash_sha256(key_.data(), reinterpret_cast<const unsigned char*>(secret.data()), secret.size());
}

Token Token::from_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(2 * kLongestToken, '\0');
  file.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!file.is_open() || file.bad()) {
    throw InputError(
        fmt::format("cannot read '{}': {}; {}", path.string(), errno_text(errno), kHowToMakeOne));
  }
  text.resize(static_cast<std::size_t>(file.gcount()));
  using std::filesystem::perms;
  if ((std::filesystem::status(path).permissions() & perms::others_read) != perms::none)
    log::sparingly(fmt::format("every user can read the token in '{}'; 'chmod o-r' it", path.string()));
  return Token(text);
}

TokenBytes Token::prove(std::initializer_list<std::span<const std::byte>> parts) const {
  crypto_auth_hmacsha256_state state;
  ::crypto_auth_hmacsha256_init(&state, key_.data(), key_.size());
  for (const auto part : parts)
    ::crypto_auth_hmacsha256_update(&state, reinterpret_cast<const unsigned char*>(part.data()), part.size());
  TokenBytes proof{};
  ::crypto_auth_hmacsha256_final(&state, proof.data());
  return proof;
}

bool Token::same(const TokenBytes& one, const TokenBytes& other) {
  return ::sodium_memcmp(one.data(), other.data(), one.size()) == 0;
}

}  // namespace framewire::protocol
