#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <vector>

namespace framewire {

/// A wrong config, input or usage: exit status 2.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Every mistake found in a config, a line each.
class ConfigError : public InputError {
 public:
  explicit ConfigError(std::vector<std::string> all_lines);

  std::vector<std::string> lines;
};

/// Something failed while running: exit status 1.
class RunError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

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
