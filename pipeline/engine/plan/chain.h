// Follows a stream's format, attributes and fields down a pipeline.
#pragma once

#include <optional>
#include <vector>

#include "framewire/transform.h"
#include "pipeline/engine/plan/pipeline_config.h"

namespace framewire {

/// What a source's frames are.
struct SourceFrames {
  FrameFormat format;
  /// Those that come with the stream, and not from the config.
  TextMap attributes{};
  /// If they are not known yet, any field that a step names is taken to be among them.
  std::optional<std::vector<Field>> fields{};
};

/// Each frame has a list of numbers: the source's fields, then each step's figures, and each sum's own
/// fields.
struct NumberLayout {
  struct Place {
    Field field;
    /// The step that sets it.
    std::size_t step = 0;
  };
  struct Step {
    /// The places of the fields that it gets, and of those that it passes on.
    std::vector<std::size_t> input;
    std::vector<std::size_t> output;
    std::size_t first_figure = 0;
    bool names_fields = false;
  };

  std::vector<Place> places;
  std::vector<Step> steps;

  std::vector<Field> fields_at(const std::vector<std::size_t>& some) const;
};

/// Checks each step against what it takes, and fills in the rest of its StepConfig. Steps whose type is null
/// are passed over, with all that follow from them.
NumberLayout check_chain(PipelineConfig& config, const SourceFrames& source, Problems& problems);

/// Sets `is_named_later` and `may_compress`, which depend on no stream.
void note_later_uses(PipelineConfig& config);

}  // namespace framewire
