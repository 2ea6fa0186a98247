// A step's keys: how they are declared, and read.
#pragma once

#include <any>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "framewire/attributes.h"
#include "framewire/error.h"
#include "framewire/stream.h"

namespace framewire {

class Problems;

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

/// A kind of value: what users are told to write, and how that is read.
struct KeyKind {
  std::string description;
  /// Throws an InputError that says what is wrong. An empty result stands for "auto".
  std::function<std::any(const Node&)> parse;
};

/// One key, declared once for the parser, `framewire steps` and the docs.
struct Key {
  std::string name;
  KeyKind kind;
  std::string help;
  /// As a user would write it.
  std::string default_text{};
  bool required = false;
  /// Whether it can be changed while frames flow. It must then have no bearing on any format or attribute.
  bool live = false;
};

/// The values of a set of keys, with defaults filled in.
class Options {
 public:
  /// Reads the map `node` against `keys`. Each mistake is added to `problems`, beginning with `owner`.
  /// `other_keys` are allowed too, and left to the caller.
  static Options parse(const Node& node, const std::vector<Key>& keys, const std::string& owner,
                       Problems& problems, const std::vector<std::string>& other_keys = {});

  /// The value of a key that is required or has a default.
  template <class T>
  const T& get(const std::string& key) const {
    const T* value = get_if<T>(key);
    if (value == nullptr) throw_misread(key);
    return *value;
  }

  template <class T>
  std::optional<T> find(const std::string& key) const {
    return values_.contains(key) ? std::optional<T>(get<T>(key)) : std::nullopt;
  }

  /// Null unless the key has a value of that type.
  template <class T>
  const T* get_if(const std::string& key) const {
    const auto value = values_.find(key);
    return value == values_.end() ? nullptr : std::any_cast<T>(&value->second);
  }

  /// Throws an InputError unless `value` is of the key's kind.
  void set(const Key& key, const Node& value);

  /// Whether the user wrote the key.
  bool given(const std::string& key) const { return locations_.contains(key); }
  /// Where the key's value is, or else the map.
  const Location& location(const std::string& key = "") const;

 private:
  [[noreturn]] void throw_misread(const std::string& key) const;

  std::map<std::string, std::any> values_;
  std::map<std::string, Location> locations_;
  Location location_;
};

struct Interval {
  double low = 0;
  double high = 0;
};

struct InputName {
  /// STEP, or STEP.OUTPUT.
  std::string text;
};

struct FieldNames {
  std::vector<std::string> names;
};

/// The usual kinds of value. Each comment names the C++ type that Options then holds.
namespace kinds {

inline constexpr std::int64_t kLargest = std::numeric_limits<std::int64_t>::max();

/// bool
KeyKind boolean();
/// std::int64_t
KeyKind integer(std::int64_t lowest, std::int64_t highest = kLargest);
/// double
KeyKind number();
KeyKind number(double lowest, double highest);
/// Interval, whose `low` is below its `high`
KeyKind interval();
/// std::string
KeyKind text();
KeyKind one_of(std::vector<std::string> words);
/// std::filesystem::path, joined to the folder that it is relative to
KeyKind path();
/// Shape
KeyKind shape();
/// DType
KeyKind dtype();
/// TextMap
KeyKind text_map();
/// std::vector<std::int64_t>
KeyKind integer_list(std::int64_t lowest, std::int64_t highest);

/// InputName: an earlier step's frames or one of its outputs, which become a second input
KeyKind input();
/// FieldNames: one field, or several. An earlier step's figure becomes a field by being named so.
KeyKind field();
KeyKind fields();
/// std::vector<Column>, from a list of names, or a map of names to a type or to {dtype, unit, length}
KeyKind columns();
/// std::vector<Field>, written in the same way
KeyKind new_fields();
/// Range, from [first, end]
KeyKind span();
/// Options, from a map of `keys`
KeyKind map_of(std::string description, std::vector<Key> keys);

/// `kind`, under another description, which its errors give too.
KeyKind described(KeyKind kind, const std::string& description);
/// `kind`, or no value for "auto".
KeyKind or_auto(KeyKind kind);
/// `kind`, or `value` for `word`.
KeyKind or_word(KeyKind kind, std::string word, std::any value);

// For kinds that steps define themselves.
[[noreturn]] void throw_expected(const std::string& description, const Node& found);
const std::string& scalar_of(const Node& node, const std::string& description);

/// std::vector<T>, where `item` gives a T. One alone needs no brackets.
template <class T>
KeyKind list_of(const std::string& description, KeyKind item, bool may_be_empty = true) {
  return {description, [description, may_be_empty, item = std::move(item)](const Node& node) {
            if (node.kind == Node::Kind::list && node.items.empty() && !may_be_empty)
              throw_expected(description, node);
            std::vector<T> values;
            for (const Node& one : node.kind == Node::Kind::list ? node.items : std::vector{node})
              values.push_back(std::any_cast<T>(item.parse(one)));
            return std::any(values);
          }};
}

/// `Enum`, written as one of the words.
template <class Enum>
KeyKind named(std::vector<std::pair<std::string, Enum>> values) {
  std::vector<std::string> words;
  words.reserve(values.size());
  for (const auto& value : values) words.push_back(value.first);
  const KeyKind word = one_of(words);
  return {word.description, [word, by_word = std::map(values.begin(), values.end())](const Node& node) {
            return std::any(by_word.at(std::any_cast<std::string>(word.parse(node))));
          }};
}

}  // namespace kinds

}  // namespace framewire
