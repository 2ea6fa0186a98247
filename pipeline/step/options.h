#pragma once

#include <any>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/step/node.h"
#include "pipeline/step/problems.h"

namespace framewire {

/// A kind of value: what users are told to write, and how that is read.
struct ValueKind {
  std::string description;
  /// Throws an InputError that says what is wrong. An empty result stands for "auto".
  std::function<std::any(const Node&)> parse;
};

/// One key, declared once for the parser, `framewire steps` and the docs.
struct Key {
  std::string name;
  ValueKind kind;
  std::string help;
  /// As a user would write it.
  std::string default_text{};
  bool required = false;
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
    return std::any_cast<const T&>(values_.at(key));
  }

  template <class T>
  std::optional<T> find(const std::string& key) const {
    const auto value = values_.find(key);
    if (value == values_.end()) return std::nullopt;
    return std::any_cast<const T&>(value->second);
  }

  /// Whether the user wrote the key.
  bool given(const std::string& key) const { return locations_.contains(key); }
  /// Where the key's value is, or else the map.
  const Location& location(const std::string& key = "") const;

 private:
  std::map<std::string, std::any> values_;
  std::map<std::string, Location> locations_;
  Location location_;
};

}  // namespace framewire
