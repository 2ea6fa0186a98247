#include "stages/detectors/sls/module_map.h"

#include <fmt/core.h>

#include <algorithm>

#include "framewire/error.h"
#include "pipeline/base/core/text.h"

namespace framewire::sls {
namespace {

[[noreturn]] void throw_other_modules(std::size_t found, std::size_t modules) {
  throw InputError(fmt::format(
      "packets come from {} modules, and 'modules' is {}; set 'modules: {}', or take only their ports", found,
      modules, found));
}

/// The detector's own order goes down each column. Modules that share a place are of several detectors.
std::vector<Origin> in_order(const Census& census) {
  std::vector<Origin> origins;
  origins.reserve(census.origins.size());
  for (const auto& [origin, packets] : census.origins) origins.push_back(origin);
  const auto place = [](const Origin& origin) { return std::pair(origin.column, origin.row); };
  const auto sender = [](const Origin& origin) { return std::pair(origin.port, origin.module_id); };
  if (std::ranges::adjacent_find(origins, {}, place) != origins.end())
    std::ranges::stable_sort(origins, {}, sender);
  return origins;
}

}  // namespace

ModuleMap::ModuleMap(const Census& census, std::size_t modules, std::vector<std::string> ports)
    : modules_(modules), ports_(std::move(ports)) {
  const std::size_t found = census.origins.size();
  const bool has_whole_modules = std::ranges::any_of(
      census.origins, [](const auto& origin) { return origin.second.are_of_whole_module; });
  const bool has_two_ports = ports_.size() == 2 * modules;
  // A socket that overflows cuts a whole module's frames short too, but seldom just there.
  const auto ends_halfway = [](const auto& origin) {
    return origin.second.highest + 1 == kPacketsPerModule / 2;
  };
  const bool has_lone_halves = census.frames > 2 && std::ranges::any_of(census.origins, ends_halfway);
  if (!has_whole_modules && (has_two_ports || found > modules || has_lone_halves)) parts_per_module_ = 2;
  origins_.resize(modules * parts_per_module_);
  if (found > origins_.size())
    throw_other_modules((found + parts_per_module_ - 1) / parts_per_module_, modules);
  is_by_port_ = ports_.size() == origins_.size() && ports_.size() > 1;
  is_by_port_ ? map_by_port(census) : map_by_position(census);
  if (parts_per_module_ == 2) pair_halves();
}

std::optional<std::size_t> ModuleMap::part_of(const Origin& origin) const {
  const std::size_t usual = is_by_port_ ? origin.port : origin.row;
  const bool may_be_usual = usual < origins_.size() && (is_by_port_ || origin.column == 0);
  if (may_be_usual && (!origins_[usual] || origins_[usual] == origin)) return usual;
  const auto known = std::ranges::find(origins_, origin);
  return known == origins_.end() ? std::nullopt : std::optional(known - origins_.begin());
}

std::string ModuleMap::text() const {
  const std::size_t rows = kModuleRows / parts_per_module_;
  std::vector<std::string> parts;
  parts.reserve(origins_.size());
  for (std::size_t part = 0; part < origins_.size(); ++part) {
    parts.push_back(fmt::format("rows {} to {} {}", part * rows, (part + 1) * rows - 1,
                                origins_[part] ? "from " + name_of(*origins_[part]) : "from nowhere yet"));
  }
  return join(parts, "; ");
}

void ModuleMap::map_by_port(const Census& census) {
  for (const auto& [origin, packets] : census.origins) {
    if (const std::optional<Origin> other = std::exchange(origins_.at(origin.port), origin)) {
      throw InputError(fmt::format("both {} and {} send packets; give each a port of its own",
                                   name_of(*other), name_of(origin)));
    }
  }
}

void ModuleMap::map_by_position(const Census& census) {
  const bool has_all = census.origins.size() == origins_.size();
  std::size_t next = 0;
  for (const Origin& origin : in_order(census)) {
    const std::size_t part = has_all ? next++ : origin.row;
    if (!has_all && (origin.column != 0 || part >= origins_.size() || origins_[part])) {
      throw InputError(fmt::format(
          "only {} of {} ports send packets, so the place of {} is not known; check 'modules', and list all "
          "ports in their order",
          census.origins.size(), origins_.size(), name_of(origin)));
    }
    origins_[part] = origin;
  }
}

void ModuleMap::pair_halves() {
  for (std::size_t module = 0; module < modules_; ++module) {
    std::optional<Origin>& first = origins_[2 * module];
    std::optional<Origin>& second = origins_[2 * module + 1];
    if (!first || !second) continue;
    if (first->column != second->column || std::abs(first->row - second->row) > 1) {
      throw InputError(
          fmt::format("{} and {} are not halves of one module; list each module's two ports together",
                      name_of(*first), name_of(*second)));
    }
    if (first->row > second->row) std::swap(first, second);
  }
}

std::string ModuleMap::name_of(const Origin& origin) const {
  return fmt::format("module {} in row {}, column {} at {}", origin.module_id, origin.row, origin.column,
                     ports_.empty() ? fmt::format("port {}", origin.port) : ports_.at(origin.port));
}

}  // namespace framewire::sls
