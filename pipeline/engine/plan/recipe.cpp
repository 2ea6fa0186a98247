#include "pipeline/engine/plan/recipe.h"

#include <fmt/core.h>

#include <functional>

#include "pipeline/base/core/fingerprint.h"
#include "pipeline/engine/plan/roles.h"

namespace framewire {
namespace {

std::vector<std::filesystem::path> inputs_of(const StepConfig& step) {
  std::vector<std::filesystem::path> paths;
  for (FileUse& file : step.type->files(step, nullptr)) {
    if (file.access == FileUse::Access::read) paths.push_back(std::move(file.path));
  }
  return paths;
}

void add_map_hashes(TextMap& attributes, const StepConfig& step) {
  for (const auto& [key, hash] : step.map_hashes) {
    std::string name = fmt::format("{}{}.{}", kMapPrefix, step.name, key);
    // An earlier node may have a step of the same name.
    while (attributes.contains(name)) name += "+";
    attributes[name] = hash;
  }
}

/// The transforms that have a bearing on what `step` takes, the latest first.
std::vector<const StepConfig*> makers_of_input(const PipelineConfig& config, const StepConfig& step) {
  // For each step that is on the way: whether more than its frames is used.
  std::map<std::size_t, bool, std::greater<>> on_the_way;
  const auto add_inputs_of = [&](const StepConfig& taker) {
    on_the_way[taker.from] |= !taker.from_output.empty();
    for (const SecondInput& input : taker.second_inputs) on_the_way[input.step] |= !input.output.empty();
    for (const auto& [key, name] : fields_named_by(taker)) {
      for (std::size_t index = 1; config.steps[index].name != taker.name; ++index) {
        if (name.starts_with(config.steps[index].name + ".")) on_the_way[index] = true;
      }
    }
  };
  std::vector<const StepConfig*> makers;
  if (step.name != config.source().name) add_inputs_of(step);
  // Each adds only earlier ones, which come later here.
  for (const auto& [index, is_named] : on_the_way) {
    if (index == 0) break;
    const StepConfig& earlier = config.steps[index];
    if (is_transform(earlier) && (is_named || transform_of(earlier).changes_frames()))
      makers.push_back(&earlier);
    add_inputs_of(earlier);
  }
  return makers;
}

}  // namespace

MapFiles::MapFiles(PipelineConfig& config) {
  Problems problems;
  for (StepConfig& step : config.steps) {
    if (step.type->role() != Role::transform) continue;
    for (const std::filesystem::path& path : inputs_of(step))
      fingerprints_.emplace(path, Fingerprint().add_file(path).value());
    check_step(step, problems, [&] { step.map_hashes = transform_of(step).map_hashes(step); });
  }
  problems.throw_if_any();
}

void MapFiles::check_unchanged() const {
  for (const auto& [path, fingerprint] : fingerprints_) {
    if (Fingerprint().add_file(path).value() != fingerprint)
      throw InputError(
          fmt::format("'{}' changed while it was being loaded; begin the stream again", path.string()));
  }
}

StreamInfo as_seen_by(StreamInfo stream, const PipelineConfig& config, const StepConfig& step) {
  stream.format = step.input;
  stream.attributes = step.attributes;
  stream.fields = step.fields;
  stream.step_input = to_string(step.input.with(Codec::none));
  Fingerprint recipe;
  Fingerprint steps;
  if (is_transform(step)) {
    steps.add(step.text);
    add_map_hashes(stream.attributes, step);
  }
  for (const StepConfig* earlier : makers_of_input(config, step)) {
    steps.add(earlier->text);
    add_map_hashes(stream.attributes, *earlier);
    recipe.add(earlier->text);
    for (const std::filesystem::path& path : inputs_of(*earlier)) recipe.add_file(path);
    stream.recipe = recipe.value()[0];
  }
  stream.steps = steps.value()[0];
  return stream;
}

}  // namespace framewire
