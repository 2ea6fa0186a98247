// The log, for code that does not use fmt. log.h adds formatting.
#pragma once

#include <string>

namespace framewire::log {

enum class Level { debug, info, warning, error };

/// Lines below `level` are left out.
void set_level(Level level);
bool is_logged(Level level);

enum class Format { text, json };

/// Call before any thread logs. JSON is an object a line, with `time`, `level` and `message`.
void set_format(Format format);

/// A warning that a peer can cause at will. Repeats and floods are left out, and counted in a later line.
void sparingly(const std::string& line);

/// Writes one line to standard error. Control characters are escaped, so a peer cannot forge lines.
void write(Level level, const std::string& line);

/// Whether the log is text on a terminal that can redraw a line, and this process is in its foreground.
bool has_terminal();
/// Keeps `line` below the log, in place of the last such. An empty one removes it.
void pin_line(const std::string& line);

}  // namespace framewire::log
