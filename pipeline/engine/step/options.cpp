#include <fmt/core.h>

#include <algorithm>

#include "framewire/keys.h"
#include "pipeline/base/core/text.h"
#include "pipeline/engine/step/problems.h"

namespace framewire {

Options Options::parse(const Node& node, const std::vector<Key>& keys, const std::string& owner,
                       Problems& problems, const std::vector<std::string>& other_keys) {
  const std::string prefix = owner.empty() ? "" : owner + ": ";
  std::vector<std::string> names = other_keys;
  for (const Key& key : keys) names.push_back(key.name);
  for (const Node& key : node.keys) {
    if (std::ranges::find(names, key.text) == names.end()) {
      problems.add(key.location,
                   fmt::format("{}unknown key '{}'; {}", prefix, key.text, suggestion(key.text, names)));
    }
  }

  Options options;
  options.location_ = node.location;
  for (const Key& key : keys) {
    const Node* written = node.find(key.name);
    std::any value;
    if (written != nullptr) {
      options.locations_[key.name] = written->location;
      try {
        value = key.kind.parse(*written);
      } catch (const InputError& error) {
        problems.add(written->location, fmt::format("{}'{}': {}", prefix, key.name, error.what()));
      }
    } else if (key.required) {
      problems.add(node.location,
                   fmt::format("{}the key '{}' is missing; give {}", prefix, key.name, key.kind.description));
    }
    if (!value.has_value() && !key.default_text.empty())
      value = key.kind.parse(Node::scalar(key.default_text));
    if (value.has_value()) options.values_[key.name] = std::move(value);
  }
  return options;
}

void Options::set(const Key& key, const Node& value) {
  std::any parsed = key.kind.parse(value);
  values_.erase(key.name);
  if (parsed.has_value()) values_[key.name] = std::move(parsed);
  locations_[key.name] = value.location;
}

void Options::throw_misread(const std::string& key) const {
  throw KeyError(
      key, values_.contains(key)
               ? "the step's code asks for another C++ type than its kind gives; framewire/keys.h names those"
               : "the step's code asks for it, and it has no value; it must declare it as required or with a "
                 "default, or use find()");
}

const Location& Options::location(const std::string& key) const {
  const auto found = locations_.find(key);
  return found == locations_.end() ? location_ : found->second;
}

}  // namespace framewire
