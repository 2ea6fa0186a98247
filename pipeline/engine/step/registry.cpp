#include <algorithm>

#include "framewire/sink.h"
#include "framewire/step.h"
#include "framewire/transform.h"

namespace framewire {

void Registry::add(std::unique_ptr<StepType> type) {
  if (find(type->name()) != nullptr)
    throw InputError("there are two steps of the type '" + type->name() + "'; rename one");
  types_.push_back(std::move(type));
}

const StepType* Registry::find(const std::string& name) const {
  for (const auto& type : types_) {
    if (type->name() == name) return type.get();
  }
  return nullptr;
}

std::vector<Key> Registry::keys_of(const StepType& type) const {
  std::vector<Key> keys = type.keys();
  const auto* transform = dynamic_cast<const TransformType*>(&type);
  if (transform != nullptr && !transform->table().empty() && implied.write_table)
    std::ranges::move(implied.write_table->keys(), std::back_inserter(keys));
  return keys;
}

std::vector<std::string> Registry::names() const {
  std::vector<std::string> result;
  result.reserve(types_.size());
  for (const auto& type : types_) result.push_back(type->name());
  return result;
}

}  // namespace framewire
