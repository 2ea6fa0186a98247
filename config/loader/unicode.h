#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace framewire {

struct DecodedText {
  /// As far as it was valid.
  std::string utf8;
  bool is_valid = true;
};

/// UTF-8, UTF-16 or UTF-32, as YAML tells them apart by a file's first bytes.
const char* yaml_encoding(std::string_view bytes);

DecodedText decode_text(std::string_view bytes, const char* encoding = "UTF-8");

/// A carriage return alone ends a line too, which yaml-cpp does not know: it becomes a line feed.
DecodedText decode_yaml(std::string_view bytes);

/// JSON escapes a character past U+FFFF as two halves, which yaml-cpp refuses. This writes it as it is.
std::string with_whole_characters(const std::string& text);

struct FalseSpace {
  std::size_t line = 0;
  std::string_view name;
};

/// The first character that shows as a blank, or not at all, and is a letter to YAML. Pasted text has them.
std::optional<FalseSpace> first_false_space(std::string_view utf8);

}  // namespace framewire
