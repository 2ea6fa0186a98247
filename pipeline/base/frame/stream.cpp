#include "framewire/stream.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "framewire/error.h"
#include "framewire/invalid_pixels.h"
#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/text.h"

namespace framewire {
namespace {

constexpr std::size_t kLongestFieldName = 64;

/// Such a name needs no escaping in CSV, JSON or HDF5.
bool is_plain_name(const std::string& name) {
  const auto is_plain = [](unsigned char one) { return one < 128 && (std::isalnum(one) != 0 || one == '_'); };
  return !name.empty() && name.size() <= kLongestFieldName && is_plain(name.front()) &&
         std::ranges::all_of(name, [&](char one) { return is_plain(one) || one == '.' || one == '-'; });
}

}  // namespace

bool implies_bands(const TextMap& attributes) {
  return attributes.contains(kBandsAttribute) || attributes.contains(kInvalidRowsAttribute);
}

std::optional<std::size_t> find_field(const std::vector<Field>& fields, std::string_view name) {
  const auto found = std::ranges::find(fields, name, &Field::name);
  return found == fields.end() ? std::nullopt : std::optional(found - fields.begin());
}

void check_fields(const std::vector<Field>& fields) {
  if (fields.size() > kMaxFields)
    throw InputError(fmt::format("there are {} fields, and the limit is {}", fields.size(), kMaxFields));
  std::set<std::string> names{"data", "frame", "time_ns"};
  for (const Field& field : fields) {
    if (!is_plain_name(field.name)) {
      throw InputError(fmt::format("'{}' cannot be a field's name; use up to {} letters, digits and _ . -",
                                   printable(field.name), kLongestFieldName));
    }
    const bool is_bands = lowercase(field.name) == kMissingBandsField;
    const bool is_misused = (is_bands || field.name == kSummedField) && field.dtype != DType::u64;
    if (!names.insert(lowercase(field.name)).second || is_misused || (is_bands && &field != fields.data()))
      throw InputError(fmt::format("the name '{}' is taken; give the field another", field.name));
    if (size_of(field.dtype) != 8 || traits_of(field.dtype).complex)
      throw InputError(
          fmt::format("the field '{}' is {}; use i64, u64 or f64", field.name, name_of(field.dtype)));
    if (field.unit.size() > kLongestFieldName)
      throw InputError(
          fmt::format("the unit of the field '{}' is over {} bytes", field.name, kLongestFieldName));
  }
}

}  // namespace framewire
