#include "stages/sources/camera/pixel_layout.h"

#include <map>

namespace framewire::camera {

std::optional<PixelLayout> PixelLayout::named(std::string_view pixel_format) {
  static const std::map<std::string_view, PixelLayout> by_depth{
      {"8", {8, DType::u8}},        {"8s", {8, DType::i8}},   {"10", {16, DType::u16}},
      {"12", {16, DType::u16}},     {"14", {16, DType::u16}}, {"16", {16, DType::u16}},
      {"10p", {10, DType::u8}},     {"12p", {12, DType::u8}}, {"10Packed", {12, DType::u8}},
      {"12Packed", {12, DType::u8}}};
  for (const std::string_view family : {"Mono", "BayerRG", "BayerGR", "BayerGB", "BayerBG"}) {
    if (!pixel_format.starts_with(family)) continue;
    if (const auto layout = by_depth.find(pixel_format.substr(family.size())); layout != by_depth.end())
      return layout->second;
  }
  return std::nullopt;
}

FrameFormat PixelLayout::frame_of(std::uint64_t rows, std::uint64_t columns) const {
  const std::uint64_t element_bits = 8 * size_of(dtype);
  if (columns * bits % element_bits == 0) return {{rows, columns * bits / element_bits}, dtype};
  return {{(rows * columns * bits + 7) / 8}, dtype};
}

}  // namespace framewire::camera
