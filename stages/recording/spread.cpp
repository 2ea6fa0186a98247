#include "stages/recording/spread.h"

#include <fmt/core.h>

#include "stages/formats/file_format.h"
#include "stages/recording/master_files.h"
#include "stages/recording/recording_keys.h"

namespace framewire {
namespace {

namespace fs = std::filesystem;

/// Data files have their master's name, and not its folder.
void check_folders_vary_with(const OutputPath& path, std::span<const OutputPath> folders) {
  for (const OutputPath& folder : folders) {
    std::set<std::string> in_files = folder.placeholders();
    in_files.merge(path.placeholders(true));
    for (const std::string& name : path.placeholders()) {
      if (in_files.contains(name) || (name != "part" && in_files.contains("time"))) continue;
      throw KeyError("folders", fmt::format("each master's data files need different names; put {{{}}} in "
                                            "each folder, or in the file name of 'path'",
                                            name));
    }
  }
}

}  // namespace

std::vector<Key> Spread::keys() {
  return {
      {"writers", kinds::integer(1, kMostWriters),
       "How many files are written at once. With several, 'path' is an HDF5 master, and the frames go to "
       "STEM_w00.h5, STEM_w01.h5 and so on in turn.",
       "1"},
      {"folders",
       kinds::list_of<OutputPath>("a list of folders, which may hold what 'path' may", output_path_kind(),
                                  false),
       "Where those data files go, in turn, such as a folder on each disk. Unless 'writers' says more, each "
       "folder has one."},
      {"master", output_path_kind(),
       "With 'frames_per_file': an HDF5 file that shows the parts as one stack."}};
}

Spread::Spread(const StepConfig& config)
    : folders(config.options.find<std::vector<OutputPath>>("folders").value_or(std::vector<OutputPath>())),
      writers(config.options.given("writers")
                  ? static_cast<std::size_t>(config.options.get<std::int64_t>("writers"))
                  : std::max<std::size_t>(folders.size(), 1)),
      master(config.options.find<OutputPath>("master")) {}

void Spread::check(const StepConfig& config) const {
  const auto& path = config.options.get<OutputPath>("path");
  const auto is_hdf5 = [](const OutputPath& one) {
    return format_of_extension(one.extension()) == FileFormat::hdf5;
  };
  const bool has_parts = config.options.given("frames_per_file");
  if (has_data_files() && !is_hdf5(path))
    throw KeyError(writers > 1 && folders.empty() ? "writers" : "folders",
                   "needs an HDF5 master to join the files; leave it out, or write .h5");
  if (folders.size() > kMostWriters)
    throw KeyError("folders", fmt::format("names over {}; leave some out", kMostWriters));
  if (folders.size() > writers)
    throw KeyError("writers", fmt::format("leaves some of the {0} 'folders' empty; make it {0} or more",
                                          folders.size()));
  check_folders_vary_with(path, folders);
  if (!master) return;
  if (!has_parts)
    throw KeyError("master",
                   "joins the parts of 'frames_per_file'; set that, or leave this out. With 'writers', "
                   "'path' is the master");
  if (!is_hdf5(path)) throw KeyError("master", "can join only HDF5 files; leave it out, or write .h5");
  if (!is_hdf5(*master)) throw KeyError("master", "is an HDF5 file; end its name in .h5");
  if (master->has_part()) throw KeyError("master", "is one file for all the parts; leave {part} out of it");
  if (const auto name = master->resolve(nullptr); name && path.could_be(*name))
    throw KeyError("master", "could be the name of a part too; give each its own");
  for (const std::string& name : master->placeholders()) {
    if (!path.placeholders().contains(name) && !path.has_time())
      throw KeyError(
          "master",
          fmt::format("has {{{0}}}, so several masters would share the same parts; put {{{0}}} in 'path' too",
                      name));
  }
}

std::optional<std::vector<fs::path>> Spread::folders_for(const StreamInfo* stream, std::uint64_t part) const {
  std::vector<fs::path> resolved;
  for (const OutputPath& folder : folders) {
    const auto path = (stream != nullptr ? folder.fit_for(*stream) : folder).resolve(stream, part);
    if (!path) return std::nullopt;
    resolved.push_back(*path);
  }
  return resolved;
}

std::vector<fs::path> Spread::data_files(const fs::path& path, const StreamInfo* stream,
                                         std::uint64_t part) const {
  const auto resolved = has_data_files() ? folders_for(stream, part) : std::nullopt;
  return resolved ? data_files_for(path, writers, *resolved) : std::vector<fs::path>();
}

}  // namespace framewire
