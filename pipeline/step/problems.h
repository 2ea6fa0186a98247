#pragma once

#include <functional>
#include <string>
#include <vector>

#include "pipeline/core/error.h"
#include "pipeline/step/node.h"

namespace framewire {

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

/// Gathers mistakes, so that the user sees them all at once.
class Problems {
 public:
  void add(const Location& location, const std::string& message);
  std::size_t count() const { return problems_.size(); }
  /// Throws a ConfigError with the problems in the order of the file.
  [[noreturn]] void raise() const;
  void throw_if_any() const {
    if (!problems_.empty()) raise();
  }

 private:
  std::vector<std::pair<Location, std::string>> problems_;
};

}  // namespace framewire
