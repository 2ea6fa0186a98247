// The usual kinds of value. Each comment names the C++ type that Options then holds.
#pragma once

#include <cstdint>
#include <limits>

#include "pipeline/step/options.h"

namespace framewire {

struct Interval {
  double low = 0;
  double high = 0;
};

}  // namespace framewire

namespace framewire::kinds {

inline constexpr std::int64_t kLargest = std::numeric_limits<std::int64_t>::max();

/// bool
ValueKind boolean();
/// std::int64_t
ValueKind integer(std::int64_t lowest, std::int64_t highest = kLargest);
/// double
ValueKind number();
ValueKind number(double lowest, double highest);
/// Interval, whose `low` is below its `high`
ValueKind interval();
/// std::string
ValueKind text();
ValueKind one_of(std::vector<std::string> words);
/// std::filesystem::path, joined to the folder that it is relative to
ValueKind path();
/// Shape
ValueKind shape();
/// DType
ValueKind dtype();
/// TextMap
ValueKind text_map();
/// std::vector<std::int64_t>
ValueKind integer_list(std::int64_t lowest, std::int64_t highest);

/// Options, from a map of `keys`
ValueKind map_of(std::string description, std::vector<Key> keys);

/// `kind`, under another description, which its errors give too.
ValueKind described(ValueKind kind, const std::string& description);
/// `kind`, or no value for "auto".
ValueKind or_auto(ValueKind kind);
/// `kind`, or `value` for `word`.
ValueKind or_word(ValueKind kind, std::string word, std::any value);

/// std::vector<T>, where `item` gives a T. One alone needs no brackets.
template <class T>
ValueKind list_of(std::string description, ValueKind item) {
  return {std::move(description), [item = std::move(item)](const Node& node) {
            std::vector<T> values;
            for (const Node& one : node.kind == Node::Kind::list ? node.items : std::vector{node})
              values.push_back(std::any_cast<T>(item.parse(one)));
            return std::any(values);
          }};
}

/// `Enum`, written as one of the words.
template <class Enum>
ValueKind named(std::vector<std::pair<std::string, Enum>> values) {
  std::vector<std::string> words;
  words.reserve(values.size());
  for (const auto& value : values) words.push_back(value.first);
  const ValueKind word = one_of(words);
  return {word.description, [word, by_word = std::map(values.begin(), values.end())](const Node& node) {
            return std::any(by_word.at(std::any_cast<std::string>(word.parse(node))));
          }};
}

// For kinds that steps define themselves.
[[noreturn]] void throw_expected(const std::string& description, const Node& found);
const std::string& scalar_of(const Node& node, const std::string& description);

}  // namespace framewire::kinds
