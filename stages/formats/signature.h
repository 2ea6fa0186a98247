// Knows a format by a file's first bytes.
#pragma once

#include <optional>
#include <string_view>

#include "stages/formats/file_format.h"

namespace framewire {

struct FileSignature {
  /// Such as "a TIFF file".
  std::string_view name;
  /// What makes it readable.
  std::string_view remedy;
  /// Raw for one that is not read.
  FileFormat format = FileFormat::raw;
  bool is_compressed = false;
};

std::optional<FileSignature> signature_of(std::string_view start);
/// Nothing also for a pipe, or a file that cannot be read.
std::optional<FileSignature> signature_of_file(const std::filesystem::path& path);

}  // namespace framewire
