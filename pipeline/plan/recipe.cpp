#include "pipeline/plan/recipe.h"

#include <fmt/core.h>

#include "pipeline/core/fingerprint.h"
#include "pipeline/plan/roles.h"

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
  Fingerprint recipe;
  Fingerprint steps;
  if (step.type->role() == Role::transform) {
    steps.add(step.text);
    add_map_hashes(stream.attributes, step);
  }
  for (std::size_t index = step.from; index != 0; index = config.steps[index].from) {
    const StepConfig& earlier = config.steps[index];
    if (earlier.type->role() != Role::transform || !transform_of(earlier).changes_frames()) continue;
    steps.add(earlier.text);
    add_map_hashes(stream.attributes, earlier);
    recipe.add(earlier.text);
    for (const std::filesystem::path& path : inputs_of(earlier)) recipe.add_file(path);
    stream.recipe = recipe.value()[0];
  }
  stream.steps = steps.value()[0];
  return stream;
}

}  // namespace framewire
