#include "config/loader/overrides.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/loader/step_names.h"
#include "config/loader/unicode.h"
#include "config/loader/yaml_reader.h"
#include "pipeline/base/core/text.h"

namespace framewire {
namespace {

void remove_key(Node& map, const std::string& key) {
  const auto found = std::ranges::find(map.keys, key, &Node::text);
  if (found == map.keys.end()) return;
  map.items.erase(map.items.begin() + (found - map.keys.begin()));
  map.keys.erase(found);
}

/// The value of `key`, which is added as an empty map if it is missing.
Node& entry(Node& map, const std::string& key, const Location& location) {
  if (map.kind != Node::Kind::map)
    throw InputError(fmt::format("'{}' is set inside something that is not a map", key));
  const auto index =
      static_cast<std::size_t>(std::ranges::find(map.keys, key, &Node::text) - map.keys.begin());
  if (index == map.keys.size()) {
    map.keys.push_back(Node::scalar(key, location));
    map.items.push_back({Node::Kind::map, "", {}, {}, location});
  }
  return map.items[index];
}

Node& step_named(Node& root, const std::string& name, const Location& location) {
  Node& pipeline = entry(root, "pipeline", location);
  const std::vector<std::string> names = step_names(pipeline);
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    throw InputError(fmt::format("there is no step '{}'; {}", name, suggestion(name, names)));
  return pipeline.items[static_cast<std::size_t>(found - names.begin())];
}

void apply(Node& root, const std::string& setting, const Location& location, Problems& problems) {
  if (!decode_text(setting).is_valid)
    throw InputError("this is not valid UTF-8; type it in a UTF-8 locale, or save its script as UTF-8");
  const std::size_t equals = setting.find('=');
  if (equals == std::string::npos)
    throw InputError("write it as STEP.KEY=VALUE, or KEY=VALUE for a key at the top");
  const std::vector<std::string> path = split(setting.substr(0, equals), '.');
  if (path.size() > 3) throw InputError("it has too many dots; write STEP.KEY or STEP.KEY.INNER");
  Node* map = path.size() == 1 ? &root : &step_named(root, path.front(), location);
  if (path.size() == 3) map = &entry(*map, path[1], location);
  if (equals + 1 == setting.size()) {
    remove_key(*map, path.back());
  } else {
    entry(*map, path.back(), location) = value_of_override(setting.substr(equals + 1), location, problems);
  }
}

}  // namespace

/// Only lists and maps go through YAML, so that a path or a name with '#' or ': ' in it stays whole.
Node value_of_override(const std::string& text, const Location& location, Problems& problems) {
  constexpr std::string_view kPlainText = "!!str ";
  if (text.starts_with(kPlainText)) return Node::scalar(text.substr(kPlainText.size()), location);
  const bool structured = text.starts_with('[') || (text.starts_with('{') && text.ends_with('}') &&
                                                    text.find(": ") != std::string::npos);
  const bool ipv6 = text.starts_with('[') && !text.ends_with(']');
  return structured && !ipv6 ? read_yaml(text, location, false, problems) : Node::scalar(text, location);
}

void apply_overrides(Node& root, const std::vector<std::string>& overrides, Problems& problems) {
  for (const std::string& setting : overrides) {
    const Location location{"--set " + decode_text(setting.substr(0, setting.find('='))).utf8, 0, 0, {}};
    try {
      apply(root, setting, location, problems);
    } catch (const ConfigError&) {
      throw;
    } catch (const InputError& error) {
      problems.add(location, error.what());
    }
  }
}

}  // namespace framewire
