#include <set>

#include "framewire/invalid_pixels.h"
#include "pipeline/engine/plan/conditions.h"
#include "pipeline/engine/plan/planner.h"
#include "pipeline/engine/plan/roles.h"

namespace framewire {
namespace {

void check_figures_are_there(const PipelineConfig& config, const StepConfig& step) {
  for (const auto& [key, field] : fields_named_by(step)) {
    for (const StepConfig& maker : config.steps) {
      if (!field.starts_with(maker.name + ".") || satisfies(step.when, maker.when)) continue;
      throw KeyError(key, "'" + maker.name + "' runs for only some streams; give this step the same 'when'");
    }
  }
}

bool check_alone(const PipelineConfig& config, const StepConfig& step, Problems& problems) {
  if (!check_step(step, problems, [&] {
        if (runs_only_on_gpu(step) && config.settings.device.kind == DeviceChoice::Kind::cpu)
          throw InputError("runs only on a GPU, and 'device' is cpu; change that");
        step.type->check(step);
        check_figures_are_there(config, step);
        if (step.table_writer != nullptr) step.table_writer->check(step);
      }))
    return false;
  bool sound = true;
  std::set<std::string> checked_keys;
  for (const FileUse& file : files_of(step, nullptr)) {
    if (file.access != FileUse::Access::read || comes_from_another_stream(config, file)) continue;
    if (!checked_keys.insert(file.key).second) continue;
    sound &= check_step(step, problems,
                        [&] { blaming_key(file.key, [&] { step.type->check_input(step, file); }); });
  }
  return sound;
}

}  // namespace

std::optional<SourceFrames> frames_of_source(const PipelineConfig& config) {
  auto format = config.source_type().format(config.source());
  if (!format) return std::nullopt;
  return SourceFrames{std::move(*format), {}, config.source_type().fields(config.source())};
}

void check_pipeline(const PipelineConfig& config, Problems& problems) {
  // A step that fails its own check would only fail again, for the same reason, in the later ones.
  PipelineConfig sound = config;
  for (StepConfig& step : sound.steps) {
    if (step.type != nullptr && !check_alone(config, step, problems)) step.type = nullptr;
  }
  check_files(sound, nullptr, problems);
  if (sound.source().type == nullptr) return;
  std::optional<SourceFrames> frames;
  check_step(sound.source(), problems, [&] {
    if (sound.source_type().placement(sound.source()) == SourceType::Placement::gpu &&
        sound.settings.device.kind == DeviceChoice::Kind::cpu) {
      throw KeyError("memory", "its frames are to be on the GPU, but 'device' is cpu; change one of the two");
    }
    frames = frames_of_source(sound);
  });
  const auto has_its_files = [&](const StepConfig& step) {
    return !reads_another_streams_file(config, step);
  };
  PipelineConfig bindable = keep_steps(sound, has_its_files);
  if (frames) check_chain(bindable, *frames, problems);
}

}  // namespace framewire
