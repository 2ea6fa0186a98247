#pragma once

#include <functional>
#include <string>
#include <vector>

#include "framewire/step.h"
#include "pipeline/base/core/error.h"

namespace framewire {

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

/// Runs `work`, and turns an InputError into a problem at the step or its key. Returns whether all was well.
bool check_step(const StepConfig& step, Problems& problems, const std::function<void()>& work);

}  // namespace framewire
