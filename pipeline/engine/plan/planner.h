#pragma once

#include "pipeline/engine/plan/plan.h"

namespace framewire {

/// Enough frames to cover a round trip of credits: many small ones, or a few large.
std::uint32_t usual_slots(std::size_t frame_bytes);
/// A limit on a ring whose slots are `stride` apart, as one on as many slots for the source's `frames`.
RingLimit as_limit_on(const FrameFormat& frames, RingLimit limit, std::size_t stride);

/// Whether the pipeline has any work or memory for a GPU.
bool could_use_gpu(const PipelineConfig& config);
/// Whether it has frames to compress that could as well arrive on a GPU.
bool could_encode_on_gpu(const PipelineConfig& config);

/// Checks all that can be known before a stream: each step, its files, and the chain of shapes if the
/// source knows its own. Steps whose type is null are passed over, with all that follow from them.
void check_pipeline(const PipelineConfig& config, Problems& problems);

/// As far as the config tells. Nothing if only a peer or a device can.
std::optional<SourceFrames> frames_of_source(const PipelineConfig& config);

/// Checks that no output would replace a file unasked, collide with another, or fail to be created. With a
/// `stream`, `config` is a plan's.
void check_files(const PipelineConfig& config, const StreamInfo* stream, Problems& problems);

/// Throws an InputError unless a file can be created or replaced at `path`.
void check_writable(const std::filesystem::path& path);
/// Throws an InputError if a report at `path` would replace the config, or a file that its steps use.
void check_not_in_use(const PipelineConfig& config, const std::filesystem::path& path);

struct FreeMemory {
  std::size_t host_bytes = SIZE_MAX;
  std::size_t gpu_bytes = SIZE_MAX;
};

/// Binds shapes, places steps, fuses them and sizes the rings. `gpu` is the open GPU, if any. Throws a
/// ConfigError.
Plan make_plan(const PipelineConfig& config, const SourceFrames& source, bool use_gpu,
               const GpuProperties* gpu = nullptr, FreeMemory free = {});

/// Groups the operations of a plan that is whole but for that, and says what each group and tap waits for.
void add_segments(Plan& plan);

}  // namespace framewire
