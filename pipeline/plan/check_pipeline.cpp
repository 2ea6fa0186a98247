#include <set>

#include "pipeline/frame/invalid_pixels.h"
#include "pipeline/plan/conditions.h"
#include "pipeline/plan/planner.h"
#include "pipeline/plan/roles.h"

namespace framewire {
namespace {

bool check_alone(const PipelineConfig& config, const StepConfig& step, Problems& problems) {
  if (!check_step(step, problems, [&] {
        if (runs_only_on_gpu(step) && config.settings.device.kind == DeviceChoice::Kind::cpu)
          throw InputError("runs only on a GPU, and 'device' is cpu; change that");
        step.type->check(step);
      }))
    return false;
  bool sound = true;
  std::set<std::string> checked_keys;
  for (const FileUse& file : step.type->files(step, nullptr)) {
    if (file.access != FileUse::Access::read || comes_from_another_stream(config, file)) continue;
    if (!checked_keys.insert(file.key).second) continue;
    sound &= check_step(step, problems,
                        [&] { blaming_key(file.key, [&] { step.type->check_input(step, file); }); });
  }
  return sound;
}

}  // namespace

void check_chain(PipelineConfig& config, const FrameFormat& format, const TextMap& stream_attributes,
                 Problems& problems) {
  struct Frames {
    FrameFormat format;
    TextMap attributes;
  };
  std::vector<std::optional<Frames>> outputs(config.steps.size());
  check_step(config.source(), problems, [&] {
    TextMap attributes = config.source_type().attributes(config.source());
    attributes.insert(stream_attributes.begin(), stream_attributes.end());
    config.source_type().finish_attributes(attributes, stream_attributes);
    settle_invalid(attributes, format);
    config.steps[0].input = format;
    config.steps[0].output_attributes = attributes;
    outputs[0] = {format, std::move(attributes)};
  });
  for (std::size_t index = 1; index < config.steps.size(); ++index) {
    StepConfig& step = config.steps[index];
    if (step.type == nullptr || !outputs[step.from]) continue;
    Frames frames = *outputs[step.from];
    step.input = frames.format;
    step.attributes = frames.attributes;
    check_step(step, problems, [&] {
      if (step.type->role() == Role::sink) {
        sink_of(step).check_format(step, frames.format);
      } else {
        const std::optional<FrameFormat> output = transform_of(step).bind({&step}, step.input).output;
        frames.format = output.value_or(step.input);
        frames.format.validate();
        if (output) transform_of(step).change_invalid(step, *output, frames.attributes);
        transform_of(step).change_attributes(step, step.input, frames.attributes);
      }
      step.output_attributes = frames.attributes;
      outputs[index] = std::move(frames);
    });
  }
}

void check_pipeline(const PipelineConfig& config, Problems& problems) {
  // A step that fails its own check would only fail again, for the same reason, in the later ones.
  PipelineConfig sound = config;
  for (StepConfig& step : sound.steps) {
    if (step.type != nullptr && !check_alone(config, step, problems)) step.type = nullptr;
  }
  check_files(sound, nullptr, problems);
  if (sound.source().type == nullptr) return;
  std::optional<FrameFormat> format;
  check_step(sound.source(), problems, [&] {
    if (sound.source_type().placement(sound.source()) == SourceType::Placement::gpu &&
        sound.settings.device.kind == DeviceChoice::Kind::cpu) {
      throw KeyError("memory", "its frames are to be on the GPU, but 'device' is cpu; change one of the two");
    }
    format = sound.source_type().format(sound.source());
  });
  const auto has_its_files = [&](const StepConfig& step) {
    return !reads_another_streams_file(config, step);
  };
  PipelineConfig bindable = keep_steps(sound, has_its_files);
  if (format) check_chain(bindable, *format, {}, problems);
}

}  // namespace framewire
