#pragma once

#include <optional>
#include <string>

#include "pipeline/engine/plan/pipeline_config.h"
#include "pipeline/engine/status/report.h"
#include "stages/recording/output_path.h"

namespace framewire {

/// Where `--report` goes. With placeholders in it, each stream has a file of its own.
class ReportFile {
 public:
  /// With an empty `path` nothing is written. Throws an InputError if nothing could be.
  ReportFile(std::string path, const PipelineConfig& config);

  void write(const Report& report) const;

 private:
  std::filesystem::path path_for(StreamInfo stream) const;

  std::string path_;
  std::optional<OutputPath> pattern_;
  const PipelineConfig& config_;
};

}  // namespace framewire
