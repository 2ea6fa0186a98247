// What the planner asks of a step, whatever its role, and whether or not its table has a `path`.
#pragma once

#include <algorithm>

#include "framewire/sink.h"
#include "framewire/transform.h"

namespace framewire {

inline const TransformType& transform_of(const StepConfig& step) {
  return static_cast<const TransformType&>(*step.type);
}

/// Its own type, or what writes its table.
inline const SinkType& sink_of(const StepConfig& step) {
  return step.table_writer != nullptr ? *step.table_writer : static_cast<const SinkType&>(*step.type);
}

inline bool is_transform(const StepConfig& step) { return step.type->role() == Role::transform; }

inline bool reads(const StepConfig& step, TransformType::Reads what) {
  return is_transform(step) && transform_of(step).reads(step) == what;
}

inline bool launches_on_gpu(const StepConfig& step) {
  using enum TransformType::Reads;
  return (reads(step, arrays) || reads(step, tables)) && transform_of(step).has_cuda_path();
}

inline bool runs_only_on_gpu(const StepConfig& step) {
  return reads(step, TransformType::Reads::gpu_arrays_from_the_host) ||
         (is_transform(step) && !transform_of(step).has_cpu_path());
}

inline std::vector<FileUse> files_of(const StepConfig& step, const StreamInfo* stream) {
  std::vector<FileUse> files = step.type->files(step, stream);
  if (step.table_writer != nullptr)
    std::ranges::move(step.table_writer->files(step, stream), std::back_inserter(files));
  return files;
}

inline bool may_write(const StepConfig& step, const std::filesystem::path& path) {
  return step.type->may_write(step, path) ||
         (step.table_writer != nullptr && step.table_writer->may_write(step, path));
}

inline bool has_output(const StepConfig& step) {
  return step.table_writer != nullptr || step.type->has_output(step);
}

/// The fields that its keys name, each after its key.
inline std::vector<std::pair<std::string, std::string>> fields_named_by(const StepConfig& step) {
  std::vector<std::pair<std::string, std::string>> named;
  for (const Key& key : step.type->keys()) {
    const auto* fields = step.options.get_if<FieldNames>(key.name);
    for (std::size_t i = 0; fields != nullptr && i < fields->names.size(); ++i)
      named.emplace_back(key.name, fields->names[i]);
  }
  return named;
}

}  // namespace framewire
