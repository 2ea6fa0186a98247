#include "stages/sources/invalid_key.h"

#include "framewire/invalid_pixels.h"
#include "framewire/keys.h"

namespace framewire {

Key invalid_key() {
  const KeyKind value{
      "", [](const Node& node) {
        return std::any(InvalidRule{.equal = std::any_cast<double>(kinds::number().parse(node))});
      }};
  return {"invalid",
          kinds::described(
              kinds::or_auto(kinds::or_word(kinds::or_word(value, "negative", InvalidRule{.below = 0}),
                                            "none", InvalidRule{})),
              "auto, a number, negative or none"),
          "The pixels that are not data. auto takes what a file or a sender says, and else a u32's maximum "
          "or NaN.",
          "auto"};
}

TextMap invalid_attributes(const Options& source) {
  const auto rule = source.find<InvalidRule>("invalid");
  if (!rule) return {};
  TextMap attributes;
  if (rule->empty()) attributes = {{kInvalidMaskAttribute, ""}, {kInvalidRowsAttribute, ""}};
  rule->store(attributes);
  return attributes;
}

}  // namespace framewire
