// `when`: which steps a stream runs through.
#pragma once

#include <functional>

#include "pipeline/engine/plan/pipeline_config.h"

namespace framewire {

/// Whether `metadata` has every entry of `condition`.
bool satisfies(const TextMap& metadata, const TextMap& condition);
/// Whether no stream could satisfy both.
bool contradict(const TextMap& one, const TextMap& other);

/// `config` without the steps that fail `keep`, and without those that follow from them.
PipelineConfig keep_steps(const PipelineConfig& config, const std::function<bool(const StepConfig&)>& keep);

/// Whether `file` is written by a step that runs for some streams only, so that it need not exist yet.
bool comes_from_another_stream(const PipelineConfig& config, const FileUse& file);
bool reads_another_streams_file(const PipelineConfig& config, const StepConfig& step);

}  // namespace framewire
