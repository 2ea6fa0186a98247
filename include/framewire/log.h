#pragma once

#include <string>

namespace framewire::log {

enum class Level { debug, info, warning, error };

/// Lines below `level` are left out.
void set_level(Level level);
bool is_logged(Level level);

/// A warning that a peer can cause at will. Repeats and floods are left out, and counted in a later line.
void sparingly(const std::string& line);

/// Writes one line to standard error. Control characters are escaped, so a peer cannot forge lines.
void write(Level level, const std::string& line);

}  // namespace framewire::log
