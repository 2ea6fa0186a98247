#include "config/loader/yaml_writer.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>

namespace framewire {
namespace {

std::string with_dollars_escaped(std::string text) {
  for (std::size_t at = text.find("${"); at != std::string::npos; at = text.find("${", at + 3))
    text.insert(at, "$");
  return text;
}

void emit(YAML::Emitter& yaml, const Node& node) {
  if (node.kind == Node::Kind::empty) {
    yaml << YAML::Null;
  } else if (node.kind == Node::Kind::scalar) {
    yaml << with_dollars_escaped(node.text);
  } else {
    const bool is_map = node.kind == Node::Kind::map;
    if (!is_map && std::ranges::all_of(node.items, [](const Node& item) { return item.items.empty(); }))
      yaml << YAML::Flow;
    yaml << (is_map ? YAML::BeginMap : YAML::BeginSeq);
    for (std::size_t i = 0; i < node.items.size(); ++i) {
      if (is_map) emit(yaml, node.keys[i]);
      emit(yaml, node.items[i]);
    }
    yaml << (is_map ? YAML::EndMap : YAML::EndSeq);
  }
}

}  // namespace

std::string write_yaml(const Node& node) {
  YAML::Emitter yaml;
  emit(yaml, node);
  return std::string(yaml.c_str(), yaml.size()) + "\n";
}

}  // namespace framewire
