#include "config/loader/step_names.h"

#include <set>

#include "pipeline/base/core/text.h"

namespace framewire {

std::vector<std::string> step_names(const Node& pipeline) {
  std::set<std::string> taken;
  for (const Node& step : pipeline.items) {
    if (const Node* name = step.find("name")) taken.insert(name->text);
  }
  std::vector<std::string> names;
  for (const Node& step : pipeline.items) {
    if (const Node* name = step.find("name")) {
      names.push_back(name->text);
      continue;
    }
    const Node* type = step.find("type");
    const std::string base = type != nullptr && !type->text.empty() ? lowercase(type->text) : "step";
    std::string name = base;
    for (int number = 2; !taken.insert(name).second; ++number) name = base + std::to_string(number);
    names.push_back(name);
  }
  return names;
}

}  // namespace framewire
