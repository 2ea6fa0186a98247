// Which files of a glob are the parts of one recording, and whether they are all there.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "pipeline/base/core/text.h"
#include "stages/formats/origin.h"

namespace framewire {
namespace {

bool is_digit_in_name(char character) { return character >= '0' && character <= '9'; }

/// The number in `name` at which it first differs from `other`.
std::optional<std::uint64_t> number_apart_from(const std::string& name, const std::string& other) {
  auto first = std::ranges::mismatch(name, other).in1;
  while (first != name.begin() && is_digit_in_name(*std::prev(first))) --first;
  const auto number =
      parse_integer(std::string(first, std::find_if_not(first, name.end(), is_digit_in_name)));
  return number ? std::optional(static_cast<std::uint64_t>(*number)) : std::nullopt;
}

}  // namespace

bool of_one_recording(const Origin& one, const Origin& other) {
  return one.status && other.status && !one.status->start_time.empty() &&
         one.status->start_time == other.status->start_time && one.format == other.format &&
         (!one.status->part || !other.status->part || one.status->part < other.status->part);
}

void check_not_of_one_master(const Origin& one, const Origin& other) {
  if (one.status && other.status && one.status->is_data_file && other.status->is_data_file &&
      one.status->start_time == other.status->start_time && one.status->part == other.status->part) {
    throw InputError(
        fmt::format("'{}' and '{}' took their frames in turn; read their master, or one of them alone",
                    one.path.string(), other.path.string()));
  }
}

void number_parts_by_name(std::span<Origin> origins) {
  for (std::size_t i = 1; i < origins.size(); ++i) {
    Origin& before = origins[i - 1];
    Origin& after = origins[i];
    if (!of_one_recording(before, after) || before.status->status != kContinued) continue;
    if (!before.status->part) before.status->part = number_apart_from(before.path, after.path);
    if (!after.status->part) after.status->part = number_apart_from(after.path, before.path);
  }
}

std::optional<std::string> missing_part(std::span<const Origin> origins, bool to_the_end) {
  for (std::size_t index = 1; index < origins.size(); ++index) {
    const std::optional<Range>& before = origins[index - 1].images;
    if (const auto& images = origins[index].images; before && images && images->first > before->end()) {
      return fmt::format("the series lacks images {} to {}, before '{}'", before->end(), images->first - 1,
                         origins[index].path.string());
    }
  }
  // By the time at which their recording began, as a glob may mix the parts of several.
  std::map<std::string, std::map<std::uint64_t, const Origin*>> recordings;
  for (const Origin& origin : origins) {
    if (origin.status && !origin.status->start_time.empty())
      recordings[origin.status->start_time][origin.status->part.value_or(0)] = &origin;
  }
  for (const auto& [start_time, parts] : recordings) {
    std::uint64_t expected = 0;
    for (const auto& [number, origin] : parts) {
      if (number != expected++)
        return fmt::format("'{}' is part {} of a recording whose part {} is missing", origin->path.string(),
                           number, expected - 1);
    }
    const Origin& last = *parts.rbegin()->second;
    if (to_the_end && last.status->status == kContinued) {
      return fmt::format("'{}' is not its recording's last part, and the next is missing or not yet written",
                         last.path.string());
    }
  }
  return std::nullopt;
}

}  // namespace framewire
