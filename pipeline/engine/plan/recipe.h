#pragma once

#include "pipeline/engine/plan/pipeline_config.h"

namespace framewire {

/// The files that a config's transforms read, such as calibration maps, as they were when a stream began.
class MapFiles {
 public:
  /// Gives each transform of `config` its `map_hashes`.
  explicit MapFiles(PipelineConfig& config);
  /// Throws an InputError if one has been written since, so that its hash may not be of what was loaded.
  void check_unchanged() const;

 private:
  std::map<std::filesystem::path, std::array<std::uint64_t, 2>> fingerprints_;
};

/// `stream` as it reaches `step`: in that step's input format, and with what was done to it on the way.
StreamInfo as_seen_by(StreamInfo stream, const PipelineConfig& config, const StepConfig& step);

}  // namespace framewire
