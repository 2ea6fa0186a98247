#pragma once

#include "pipeline/plan/plan.h"

namespace framewire {

/// Enough frames to cover a round trip of credits: many small ones, or a few large.
std::uint32_t usual_slots(std::size_t frame_bytes);

/// Whether the pipeline has any work or memory for a GPU.
bool could_use_gpu(const PipelineConfig& config);

/// Checks all that can be known before a stream: each step, its files, and the chain of shapes if the
/// source knows its own. Steps whose type is null are passed over, with all that follow from them.
void check_pipeline(const PipelineConfig& config, Problems& problems);

/// Follows `format` down the pipeline, checks it at each step, and gives each step its attributes.
void check_chain(PipelineConfig& config, const FrameFormat& format, const TextMap& stream_attributes,
                 Problems& problems);

/// Checks that no output would replace a file unasked, collide with another, or fail to be created. With a
/// `stream`, `config` is a plan's.
void check_files(const PipelineConfig& config, const StreamInfo* stream, Problems& problems);

/// Throws an InputError unless a file can be created or replaced at `path`.
void check_writable(const std::filesystem::path& path);
/// Throws an InputError if a report at `path` would replace the config, or a file that its steps use.
void check_not_in_use(const PipelineConfig& config, const std::filesystem::path& path);

/// Binds shapes, places steps, fuses them and sizes the rings. `gpu` is the open GPU, if any, and
/// `attributes` are the stream's. Throws a ConfigError.
Plan make_plan(const PipelineConfig& config, const FrameFormat& format, bool use_gpu,
               const GpuProperties* gpu = nullptr, const TextMap& attributes = {});

}  // namespace framewire
