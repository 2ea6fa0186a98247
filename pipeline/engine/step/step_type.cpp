#include <fmt/core.h>

#include <fstream>

#include "framewire/invalid_pixels.h"
#include "framewire/step.h"
#include "framewire/transform.h"
#include "pipeline/base/core/content_hash.h"
#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/log.h"
#include "pipeline/base/core/text.h"
#include "pipeline/engine/step/problems.h"

namespace framewire {

std::uint32_t RingRequest::within_limits(std::uint32_t slots, const std::string& step) const {
  // Each limit is what its step could have alone. Those with one cause draw on one budget.
  std::map<std::string, std::size_t> budgets;
  for (const RingLimit& limit : limits) {
    const auto [budget, is_first] = budgets.emplace(limit.cause, limit.bytes);
    const auto alone = static_cast<double>(limit.bytes);
    const auto others = static_cast<double>(budget->second);
    if (!is_first) budget->second = static_cast<std::size_t>(alone * others / std::max(alone + others, 1.0));
  }
  for (const auto& [cause, bytes] : budgets) {
    const std::size_t fitting = bytes / Ring::stride_for(format.bytes());
    // With room for none, a smaller ring would not help; registering it gives the figures and the fix.
    if (fitting == 0 || fitting >= slots) continue;
    log::warning("{}: the ring has {} slots, not {}, as {} leaves room for {}", step, fitting, slots, cause,
                 human_bytes(bytes));
    slots = static_cast<std::uint32_t>(fitting);
  }
  return slots;
}

void TransformType::change_invalid(const StepConfig& config, const FrameFormat& output,
                                   TextMap& attributes) const {
  const InvalidRule before = InvalidRule::find(attributes);
  const InvalidRule after{.nan = !before.empty() && traits_of(output.dtype).kind == NumberKind::floating};
  const bool keeps_places = output.shape == config.input.shape;
  if (keeps_places ? before.has_numbers() : may_be_invalid_numbers(attributes))
    log::sparingly(config.name +
                   ": cannot tell later steps what becomes of its invalid pixels, so they count as data; put "
                   "'convert' to f32 "
                   "before it, which makes them NaN");
  keeps_places ? after.store(attributes) : replace_invalid(attributes, after);
}

TextMap TransformType::map_hashes(const StepConfig& config) const {
  std::map<std::string, ContentHash> hashes;
  std::vector<char> block(64 * kKiB);
  for (const FileUse& use : files(config, nullptr)) {
    if (use.access != FileUse::Access::read) continue;
    for (std::ifstream file(use.path, std::ios::binary);
         file.read(block.data(), std::ssize(block)).gcount() > 0;)
      hashes[use.key].add(std::as_bytes(std::span(block).first(file.gcount())));
  }
  TextMap texts;
  for (const auto& [key, hash] : hashes) texts[key] = hash.text();
  return texts;
}

std::vector<Mark> TransformType::marks(const StepConfig& /*config*/, const TableView& table) const {
  if (!table.has("row") || !table.has("column")) return {};
  const std::vector<double> rows = table.numbers("row");
  const std::vector<double> columns = table.numbers("column");
  const std::vector<double> planes = table.has("plane") ? table.numbers("plane") : std::vector<double>();
  const auto nearest = [](double place) { return Number(place + 0.5).as<std::uint64_t>(); };
  std::vector<Mark> all;
  all.reserve(table.rows());
  for (std::size_t i = 0; i < table.rows(); ++i)
    all.push_back({planes.empty() ? std::nullopt : std::optional(nearest(planes[i])), nearest(rows[i]),
                   nearest(columns[i])});
  return all;
}

bool check_step(const StepConfig& step, Problems& problems, const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const KeyError& error) {
    problems.add(step.options.location(error.key),
                 fmt::format("{}: '{}': {}", step.name, error.key, error.what()));
  } catch (const InputError& error) {
    problems.add(step.options.location(), fmt::format("{}: {}", step.name, error.what()));
  }
  return false;
}

}  // namespace framewire
