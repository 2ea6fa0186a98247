// What programs say of a stack in a page's description.
#pragma once

#include <cstdint>
#include <string_view>

namespace framewire {

/// A series of planes that begins with a page.
struct DeclaredStack {
  /// 0 if none is declared.
  std::uint64_t planes = 0;
  /// It has no page but that one.
  bool one_page = false;
};

/// ImageJ's count, which is of the whole file.
DeclaredStack imagej_stack(std::string_view description);
/// tifffile's shape, unless it is left over from an image of another size.
DeclaredStack shaped_stack(std::string_view description, std::uint64_t plane_pixels,
                           std::uint64_t page_planes);

/// The start of a description is enough.
bool is_ome_xml(std::string_view description);

}  // namespace framewire
