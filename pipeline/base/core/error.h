#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <vector>

#include "framewire/error.h"

namespace framewire {

/// Frames that were acknowledged are gone, or may be wrong. No node may count the stream as whole.
class FramesLost : public RunError {
 public:
  using RunError::RunError;
};

std::string errno_text(int error);

/// Throws a RunError that reads "`action`: the error in words".
[[noreturn]] void throw_errno(const std::string& action, int error = errno);

/// An error as data, so that it can cross threads and enter the report.
struct Failure {
  std::string message;
  bool bad_input = false;
  /// The message's parts, if it came from a ConfigError.
  std::vector<std::string> lines{};
  /// Whether it came from a FramesLost, here or at a peer.
  bool frames_lost = false;

  static Failure from(const std::exception& error);
  [[noreturn]] void raise() const;
};

}  // namespace framewire
