#include "pipeline/step/registry.h"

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

std::vector<std::string> Registry::names() const {
  std::vector<std::string> result;
  result.reserve(types_.size());
  for (const auto& type : types_) result.push_back(type->name());
  return result;
}

}  // namespace framewire
