#include "apps/command/report_file.h"

#include <nlohmann/json.hpp>

#include "apps/sample_jobs/files.h"
#include "pipeline/engine/plan/planner.h"

namespace framewire {

ReportFile::ReportFile(std::string path, const PipelineConfig& config)
    : path_(std::move(path)), config_(config) {
  if (path_.empty()) return;
  for (const char* placeholder : {"{stream}", "{time}", "{meta."}) {
    if (path_.find(placeholder) != std::string::npos) pattern_.emplace("", path_);
  }
  check_writable(path_for({}));
  check_not_in_use(config_, path_for({}));
}

std::filesystem::path ReportFile::path_for(StreamInfo stream) const {
  if (!pattern_) return path_;
  // A stream that lacks a label needs its report all the more.
  for (const std::string& key : pattern_->metadata_keys()) stream.metadata.emplace(key, "");
  return pattern_->fit_for(stream).resolve(&stream).value_or(path_);
}

void ReportFile::write(const Report& report) const {
  if (path_.empty()) return;
  const std::filesystem::path path = path_for(report.stream.value_or(StreamInfo{.started_ns = utc_now_ns()}));
  if (pattern_) check_not_in_use(config_, path);
  write_text_file(path, to_text(to_json(report)));
}

}  // namespace framewire
