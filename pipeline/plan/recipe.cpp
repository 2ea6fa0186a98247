#include "pipeline/plan/recipe.h"

#include "pipeline/core/fingerprint.h"

namespace framewire {

StreamInfo as_seen_by(StreamInfo stream, const PipelineConfig& config, const StepConfig& step) {
  stream.format = step.input;
  stream.attributes = step.attributes;
  Fingerprint recipe;
  for (std::size_t index = step.from; index != 0; index = config.steps[index].from) {
    const StepConfig& earlier = config.steps[index];
    if (earlier.type->role() != Role::transform ||
        !static_cast<const TransformType&>(*earlier.type).changes_frames())
      continue;
    recipe.add(earlier.text);
    for (const FileUse& file : earlier.type->files(earlier, nullptr)) {
      if (file.access == FileUse::Access::read) recipe.add_file(file.path);
    }
    stream.recipe = recipe.value()[0];
  }
  return stream;
}

}  // namespace framewire
