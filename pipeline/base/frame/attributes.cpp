#include "framewire/attributes.h"

#include <fmt/core.h>

#include <cmath>

#include "pipeline/base/core/text.h"

namespace framewire {
namespace {

std::string prefix_of(Axis::Of which) { return which == Axis::Of::rows ? "rows." : "columns."; }

}  // namespace

TextMap attributes_under(const TextMap& attributes, std::string_view prefix) {
  TextMap found;
  for (const auto& [name, value] : attributes) {
    if (name.starts_with(prefix)) found.emplace(name.substr(prefix.size()), value);
  }
  return found;
}

bool share_bands(const TextMap& one, const TextMap& other) {
  bool any = false;
  for (const auto& [band, identity] : one) {
    const auto same_band = other.find(band);
    if (same_band == other.end()) continue;
    if (same_band->second != identity) return false;
    any = true;
  }
  return any;
}

std::string_view text_in(const TextMap& attributes, const std::string& name) {
  const auto entry = attributes.find(name);
  return entry == attributes.end() ? std::string_view() : entry->second;
}

std::optional<double> number_in(const TextMap& attributes, const std::string& name) {
  return parse_number(text_in(attributes, name));
}

void set_number(TextMap& attributes, const std::string& name, double value) {
  attributes[name] = fmt::format("{}", value);
}

double Axis::at(double index) const {
  const double value = first + index * step;
  // Rounding must not keep the middle bin of an even length from being the alias that it is.
  const bool is_alias = period != 0 && std::abs(value) >= period / 2 * (1 - 1e-12);
  return is_alias ? value - std::copysign(period, value) : value;
}

std::optional<Axis> Axis::find(const TextMap& attributes, Of which) {
  const std::string prefix = prefix_of(which);
  const auto unit = attributes.find(prefix + "unit");
  const auto first = number_in(attributes, prefix + "first");
  const auto step = number_in(attributes, prefix + "step");
  if (unit == attributes.end() || !first || !step) return std::nullopt;
  return Axis{unit->second, *first, *step, number_in(attributes, prefix + "period").value_or(0)};
}

void Axis::set(TextMap& attributes, Of which, const std::optional<Axis>& axis) {
  const std::string prefix = prefix_of(which);
  std::erase_if(attributes, [&](const auto& entry) { return entry.first.starts_with(prefix); });
  if (!axis) return;
  attributes[prefix + "unit"] = axis->unit;
  set_number(attributes, prefix + "first", axis->first);
  set_number(attributes, prefix + "step", axis->step);
  if (axis->period != 0) set_number(attributes, prefix + "period", axis->period);
}

void Axis::resample(TextMap& attributes, Of which, double first, double step) {
  std::optional<Axis> axis = find(attributes, which);
  if (!axis) return;
  axis->first += first * axis->step;
  axis->step *= step;
  set(attributes, which, axis);
}

}  // namespace framewire
