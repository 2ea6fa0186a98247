#include "stages/formats/detector_header.h"

#include "pipeline/base/core/text.h"

namespace framewire {

InvalidRule rule_of_detector(std::string_view header, DType dtype) {
  const std::string text = lowercase(header);
  const auto has = [&](std::string_view word) {
    for (std::size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) {
      // A Geiger counter is no Eiger.
      if (at == 0 || std::isalpha(static_cast<unsigned char>(text[at - 1])) == 0) return true;
    }
    return false;
  };
  const DTypeTraits& type = traits_of(dtype);
  if (type.complex || type.kind == NumberKind::floating) return {};
  if (type.kind == NumberKind::unsigned_integer)
    return has("eiger") && type.component_bytes <= 4 ? InvalidRule::marks_of(dtype) : InvalidRule{};
  // A Pilatus's own lines do not always name it.
  const bool theirs = has("pilatus") || has("eiger") || has("dectris") || has("tvx tiff") ||
                      (has("pixel_size") && has("count_cutoff"));
  return theirs ? InvalidRule{.below = 0} : InvalidRule{};
}

}  // namespace framewire
