// On Linux a drive letter or a backslash is just part of a name, so such a path would make an odd file.
#pragma once

#include <filesystem>
#include <string_view>

#include "pipeline/base/core/error.h"

namespace framewire {

class WindowsPath : public InputError {
 public:
  explicit WindowsPath(std::string_view path);
};

/// Throws a WindowsPath if it is one.
void check_output_path(std::string_view path);
/// The same, unless it names a file in `folder` as it is.
void check_input_path(std::string_view path, const std::filesystem::path& folder = {});

}  // namespace framewire
