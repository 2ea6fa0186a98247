#include "pipeline/base/core/windows_path.h"

#include <fmt/core.h>

#include <cctype>

#include "pipeline/base/core/text.h"

namespace framewire {
namespace {

bool has_drive_letter(std::string_view path) {
  return path.size() > 1 && path[1] == ':' && std::isalpha(static_cast<unsigned char>(path[0])) != 0;
}

/// In double quotes, YAML has made a line break of the backslash in "out\new.h5".
bool has_escaped_character(std::string_view path) { return printable(path) != path; }

std::string windows_path_text(std::string_view path) {
  if (has_drive_letter(path) || path.starts_with("\\\\")) {
    return fmt::format(
        "'{}' is a Windows path; give the folder where that drive or share is mounted here, and / between "
        "names, "
        "as in /mnt/data/scan.h5",
        printable(path));
  }
  return fmt::format("'{}' has {}, as in a Windows path; write / between names", printable(path),
                     has_escaped_character(path)
                         ? "a control character, which a backslash in double quotes makes"
                         : "a backslash");
}

}  // namespace

WindowsPath::WindowsPath(std::string_view path) : InputError(windows_path_text(path)) {}

void check_output_path(std::string_view path) {
  if (has_drive_letter(path) || path.find('\\') != std::string_view::npos || has_escaped_character(path))
    throw WindowsPath(path);
}

void check_input_path(std::string_view path, const std::filesystem::path& folder) {
  // A glob writes a plain bracket so.
  const bool escapes_brackets = path.find("\\[") != std::string_view::npos && !has_drive_letter(path);
  if (std::error_code error; !escapes_brackets && !exists(folder / path, error)) check_output_path(path);
}

}  // namespace framewire
