#include "pipeline/engine/step/problems.h"

#include <fmt/core.h>

#include <algorithm>

namespace framewire {

void Problems::add(const Location& location, const std::string& message) {
  problems_.emplace_back(location, message);
}

void Problems::raise() const {
  auto sorted = problems_;
  std::ranges::stable_sort(
      sorted, {}, [](const auto& problem) { return std::pair(problem.first.line, problem.first.column); });
  std::vector<std::string> lines;
  for (const auto& [where, message] : sorted) {
    if (where.line > 0) {
      lines.push_back(fmt::format("{}:{}:{}: {}", where.source, where.line, where.column, message));
    } else {
      lines.push_back(where.source.empty() ? message : fmt::format("{}: {}", where.source, message));
    }
  }
  throw ConfigError(std::move(lines));
}

}  // namespace framewire
