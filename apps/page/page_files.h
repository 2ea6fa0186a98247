// The files of web/, built into the program.
#pragma once

#include <span>
#include <string_view>

namespace framewire {

struct PageFile {
  std::string_view name;
  std::string_view text;
};

std::span<const PageFile> page_files();
const char* media_type_of(const PageFile& file);

}  // namespace framewire
