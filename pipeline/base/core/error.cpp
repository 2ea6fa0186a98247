#include "pipeline/base/core/error.h"

#include <system_error>

#include "pipeline/base/core/text.h"

namespace framewire {

ConfigError::ConfigError(std::vector<std::string> all_lines)
    : InputError(join(all_lines, " | ")), lines(std::move(all_lines)) {}

std::string errno_text(int error) { return std::generic_category().message(error); }

void throw_errno(const std::string& action, int error) { throw RunError(action + ": " + errno_text(error)); }

Failure Failure::from(const std::exception& error) {
  if (const auto* config = dynamic_cast<const ConfigError*>(&error))
    return {error.what(), true, config->lines};
  return {error.what(),
          dynamic_cast<const InputError*>(&error) != nullptr,
          {},
          dynamic_cast<const FramesLost*>(&error) != nullptr};
}

void Failure::raise() const {
  if (bad_input) throw InputError(message);
  if (frames_lost) throw FramesLost(message);
  throw RunError(message);
}

}  // namespace framewire
