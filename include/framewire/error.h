#pragma once

#include <stdexcept>
#include <string>
#include <utility>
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

/// Something is wrong with one key of a step, so that the error can point at it.
class KeyError : public InputError {
 public:
  KeyError(std::string wrong_key, const std::string& message)
      : InputError(message), key(std::move(wrong_key)) {}

  std::string key;
};

/// Runs `work`, and blames any InputError on `key`.
template <class Work>
decltype(auto) blaming_key(const std::string& key, Work work) {
  try {
    return work();
  } catch (const InputError& error) {
    throw KeyError(key, error.what());
  }
}

}  // namespace framewire
