#pragma once

#include <fmt/core.h>

#include <utility>

#include "framewire/log.h"

namespace framewire::log {

enum class Format { text, json };

/// Call before any thread logs. JSON is an object a line, with `time`, `level` and `message`.
void set_format(Format format);

/// Whether the log is text on a terminal that can redraw a line, and this process is in its foreground.
bool has_terminal();
/// Keeps `line` below the log, in place of the last such. An empty one removes it.
void pin_line(const std::string& line);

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
