#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace framewire {

/// Where a value was written.
struct Location {
  /// A file's name, or the command-line flag.
  std::string source;
  /// From 1; 0 where there are no lines.
  int line = 0;
  int column = 0;
  /// What relative paths written there start from.
  std::filesystem::path folder;
};

/// A piece of a config, free of the syntax that it came in.
struct Node {
  enum class Kind : std::uint8_t { empty, scalar, list, map };

  Kind kind = Kind::empty;
  std::string text;
  /// A list's items, or a map's values.
  std::vector<Node> items;
  /// A map's keys, one for each item.
  std::vector<Node> keys;
  Location location;

  static Node scalar(std::string text, Location location = {}) {
    return {Kind::scalar, std::move(text), {}, {}, std::move(location)};
  }

  const Node* find(const std::string& key) const {
    for (std::size_t i = 0; i < keys.size(); ++i) {
      if (keys[i].text == key) return &items[i];
    }
    return nullptr;
  }
};

}  // namespace framewire
