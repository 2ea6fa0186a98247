// Small groups and datasets of a NeXus entry, apart from any file.
#pragma once

#include <nlohmann/json.hpp>

#include "framewire/attributes.h"
#include "stages/formats/nexus/quantities.h"

namespace framewire::nexus {

/// A number or a text, or a list of the one or the other. Null stands for NaN.
using Value = nlohmann::json;

struct Item {
  /// Nothing for a group.
  std::optional<Value> value{};
  std::map<std::string, Value> attributes{};
  /// Of a list with several axes.
  Shape shape{};

  static Item group(const char* nexus_class) { return {.attributes = {{"NX_class", nexus_class}}}; }
  static Item quantity(double number, const char* unit) { return {number, {{"units", unit}}}; }

  bool operator==(const Item&) const = default;
};

/// By their names in the entry, such as instrument/name.
using Tree = std::map<std::string, Item>;

/// Nothing if it is large, or neither numbers nor text. A group comes without its members.
std::optional<Item> read_item(const Id& object);
/// Leaves out those whose group is not among them.
void write_tree(const Id& entry, const Tree& tree);
void write_attributes(const Id& object, const std::map<std::string, Value>& attributes);

/// Takes that item out, and all that is in it.
void erase_branch(Tree& tree, const std::string& name);

std::string to_text(const Tree& tree);
/// It may be a peer's, so items that no file could hold are left out.
Tree tree_from_text(std::string_view text);

}  // namespace framewire::nexus
