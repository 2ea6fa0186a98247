#include "stages/formats/tiff/description.h"

#include <nlohmann/json.hpp>

#include "framewire/format.h"
#include "pipeline/base/core/text.h"

namespace framewire {

DeclaredStack imagej_stack(std::string_view description) {
  constexpr std::string_view kCount = "\nimages=";
  const std::size_t at =
      description.starts_with("ImageJ=") ? description.find(kCount) : std::string_view::npos;
  if (at == std::string_view::npos) return {};
  const std::string_view rest = description.substr(at + kCount.size());
  const std::int64_t images = parse_integer(trimmed(rest.substr(0, rest.find('\n')))).value_or(0);
  return {static_cast<std::uint64_t>(std::max<std::int64_t>(images, 0))};
}

DeclaredStack shaped_stack(std::string_view description, std::uint64_t plane_pixels,
                           std::uint64_t page_planes) {
  DeclaredStack stack;
  nlohmann::json axes;
  // The form that it had before JSON.
  if (constexpr std::string_view kOld = "shape=("; description.starts_with(kOld)) {
    const std::string_view list = description.substr(kOld.size(), description.find(')') - kOld.size());
    axes = nlohmann::json::parse("[" + std::string(list) + "]", nullptr, false);
  } else if (description.starts_with('{') && description.find("\"shape\"") != std::string_view::npos) {
    auto all = nlohmann::json::parse(description, nullptr, false);
    if (!all.is_object()) return {};
    axes = std::move(all["shape"]);
    stack.one_page = all["truncated"] == true;
  }
  if (!axes.is_array()) return {};
  std::uint64_t pixels = 1;
  bool ends_with_page = false;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (!axis->is_number_unsigned()) return {};
    pixels = element_count({pixels, axis->get<std::uint64_t>()});
    ends_with_page = ends_with_page || pixels == element_count({plane_pixels, page_planes});
  }
  stack.planes = ends_with_page ? pixels / plane_pixels : 0;
  return stack;
}

bool is_ome_xml(std::string_view description) {
  const auto has = [&](std::string_view part) { return description.find(part) != std::string_view::npos; };
  return has("<OME ") || has("<OME>") || has("<OME\n") || has("<OME\r") || has(":OME ");
}

}  // namespace framewire
