#include "pipeline/engine/plan/conditions.h"

#include <algorithm>

#include "pipeline/engine/plan/roles.h"

namespace framewire {

bool satisfies(const TextMap& metadata, const TextMap& condition) {
  return std::ranges::includes(metadata, condition);
}

bool contradict(const TextMap& one, const TextMap& other) {
  return std::ranges::any_of(one, [&](const auto& entry) {
    const auto same_key = other.find(entry.first);
    return same_key != other.end() && same_key->second != entry.second;
  });
}

PipelineConfig keep_steps(const PipelineConfig& config, const std::function<bool(const StepConfig&)>& keep) {
  PipelineConfig kept{config.registry, config.file, config.settings, {config.source()}};
  std::vector<std::optional<std::size_t>> places(config.steps.size());
  places[0] = 0;
  for (std::size_t index = 1; index < config.steps.size(); ++index) {
    const StepConfig& step = config.steps[index];
    const std::optional<std::size_t> origin = places[step.from];
    const auto is_kept = [&](const SecondInput& input) { return places[input.step].has_value(); };
    if (!origin || !std::ranges::all_of(step.second_inputs, is_kept) || !keep(step)) continue;
    places[index] = kept.steps.size();
    kept.steps.push_back(step);
    kept.steps.back().from = *origin;
    for (SecondInput& input : kept.steps.back().second_inputs) input.step = places[input.step].value();
  }
  return kept;
}

bool comes_from_another_stream(const PipelineConfig& config, const FileUse& file) {
  return file.access == FileUse::Access::read &&
         std::ranges::any_of(config.steps, [&](const StepConfig& step) {
           return step.type != nullptr && !step.when.empty() && may_write(step, file.path);
         });
}

bool reads_another_streams_file(const PipelineConfig& config, const StepConfig& step) {
  return step.type != nullptr && step.type->role() == Role::transform &&
         std::ranges::any_of(files_of(step, nullptr),
                             [&](const FileUse& file) { return comes_from_another_stream(config, file); });
}

}  // namespace framewire
