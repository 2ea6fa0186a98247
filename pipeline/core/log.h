#pragma once

#include <fmt/core.h>

#include <string>
#include <utility>

namespace framewire::log {

enum class Level { debug, info, warning, error };

/// Lines below `level` are left out.
void set_level(Level level);

/// Writes one line to standard error. Control characters are escaped, so a peer cannot forge lines.
void write(Level level, const std::string& line);

template <class... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::debug, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::info, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void warning(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::warning, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::error, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace framewire::log
