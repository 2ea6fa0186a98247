#include "apps/page/page_files.h"

#include <array>

namespace framewire {

std::span<const PageFile> page_files() {
  static const std::array files{
#include "page_files.inc"
  };
  return files;
}

const char* media_type_of(const PageFile& file) {
  if (file.name.ends_with(".html")) return "text/html; charset=utf-8";
  if (file.name.ends_with(".css")) return "text/css; charset=utf-8";
  return file.name.ends_with(".svg") ? "image/svg+xml" : "text/javascript; charset=utf-8";
}

}  // namespace framewire
