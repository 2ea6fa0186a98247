#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "pipeline/base/core/limits.h"
#include "pipeline/transport/protocol/messages.h"

namespace framewire::protocol {

inline constexpr std::size_t kMessageHeaderBytes = 16;
inline constexpr std::size_t kMaxBodyBytes = 16 * kKiB;
/// The most credits or ID ranges that one message of ours lists.
inline constexpr std::size_t kMaxListLength = 256;

/// Appends `message` to `bytes`.
void encode(const Message& message, std::vector<std::byte>& bytes);

/// Cuts a stream of bytes, in whatever pieces it comes, into messages.
class Decoder {
 public:
  void feed(std::span<const std::byte> bytes);
  /// The next whole message, if there is one. Throws a Violation on malformed bytes.
  std::optional<Message> next();

 private:
  std::vector<std::byte> bytes_;
  std::size_t consumed_ = 0;
};

}  // namespace framewire::protocol
