#include <fmt/core.h>
#include <unistd.h>

#include "pipeline/engine/plan/conditions.h"
#include "pipeline/engine/plan/planner.h"
#include "pipeline/engine/plan/recipe.h"
#include "pipeline/engine/plan/roles.h"

namespace framewire {
namespace {

namespace fs = std::filesystem;

struct Use {
  const StepConfig* step;
  FileUse file;
};

bool same_file(const fs::path& one, const fs::path& other) {
  std::error_code error;
  if (fs::equivalent(one, other, error)) return true;
  return fs::weakly_canonical(fs::absolute(one, error), error) ==
         fs::weakly_canonical(fs::absolute(other, error), error);
}

bool surely_run_together(const StepConfig& one, const StepConfig& other) {
  return satisfies(one.when, other.when) || satisfies(other.when, one.when);
}

/// Without a stream, what only some streams would meet is left for their own checks.
void check_output(const Use& output, const std::vector<Use>& all, bool stream_is_known) {
  const fs::path& path = output.file.path;
  std::error_code error;
  // A device or a pipe holds nothing that could be lost.
  if (fs::is_other(path, error) && output.file.access == FileUse::Access::replace) return;
  for (const Use& other : all) {
    if (&other == &output || !same_file(path, other.file.path)) continue;
    if (!stream_is_known && !surely_run_together(*output.step, *other.step)) continue;
    if (other.file.access == FileUse::Access::read) {
      throw InputError(
          fmt::format("'{}' is an input of step '{}'; write to another path, or give the two a 'when' each",
                      path.string(), other.step->name));
    }
    if (&other < &output) {
      throw InputError(
          fmt::format("step '{}' writes '{}' too; give each its own path", other.step->name, path.string()));
    }
  }
  check_writable(path);
  if (!stream_is_known && !output.step->when.empty()) return;
  if (output.file.access == FileUse::Access::create && fs::exists(fs::symlink_status(path, error))) {
    throw InputError(fmt::format(
        "'{}' exists already; move it, choose another path, or set 'overwrite: true'", path.string()));
  }
}

}  // namespace

void check_writable(const fs::path& path) {
  std::error_code error;
  if (fs::is_directory(path, error))
    throw InputError(fmt::format("'{}' is a folder; name a file in it", path.string()));
  fs::path existing = fs::absolute(path, error);
  while (!fs::exists(existing, error) && existing.has_relative_path()) existing = existing.parent_path();
  const bool is_folder_above = !fs::exists(path, error);
  if (is_folder_above && !fs::is_directory(existing, error)) {
    throw InputError(
        fmt::format("cannot create '{}': '{}' is not a folder", path.string(), existing.string()));
  }
  if (::access(existing.c_str(), W_OK) != 0) {
    throw InputError(
        fmt::format("cannot write '{}': {}; choose another path", path.string(), errno_text(errno)));
  }
}

void check_not_in_use(const PipelineConfig& config, const fs::path& path) {
  if (path.empty()) return;
  bool used = same_file(path, config.file);
  for (const StepConfig& step : config.steps) {
    for (const FileUse& file : files_of(step, nullptr)) used |= same_file(path, file.path);
    used |= may_write(step, path);
  }
  if (used)
    throw InputError(fmt::format("the report would replace '{}', which this run uses; give it another path",
                                 path.string()));
}

void check_files(const PipelineConfig& config, const StreamInfo* stream, Problems& problems) {
  std::vector<Use> all;
  for (const StepConfig& step : config.steps) {
    if (step.type == nullptr) continue;
    check_step(step, problems, [&] {
      const auto seen = stream != nullptr ? std::optional(as_seen_by(*stream, config, step)) : std::nullopt;
      for (FileUse& file : files_of(step, seen ? &*seen : nullptr)) all.push_back({&step, std::move(file)});
    });
  }
  const StepConfig* last_faulty = nullptr;
  for (const Use& use : all) {
    if (use.file.access == FileUse::Access::read || use.step == last_faulty) continue;
    const auto check = [&] { blaming_key(use.file.key, [&] { check_output(use, all, stream != nullptr); }); };
    if (!check_step(*use.step, problems, check)) last_faulty = use.step;
  }
}

}  // namespace framewire
