#include "stages/formats/hdf5/hdf5.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "pipeline/base/core/log.h"
#include "pipeline/base/core/text.h"
#include "stages/formats/hdf5/detector.h"
#include "stages/formats/hdf5/find_datasets.h"
#include "stages/formats/hdf5/objects.h"
#include "stages/formats/hdf5/reader.h"
#include "stages/formats/hdf5/series.h"
#include "stages/formats/hdf5/storage.h"

namespace framewire::hdf5 {
namespace {

/// Stays open from one use to the next, unless it takes SWMR, which each use must find out for itself.
class SharedFile {
 public:
  explicit SharedFile(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path& path() const { return path_; }

  /// Runs `work` on the open file, and puts the file's name before any error.
  template <class Work>
  auto use(Work work) {
    const Lock lock;
    try {
      try {
        if (!file_) file_ = open_file(path_, H5F_ACC_RDONLY);
        return work(file_);
      } catch (const InUse&) {
        // A detector's software may allow that.
        file_ = {};
        return work(open_file(path_, H5F_ACC_SWMR_READ));
      }
    } catch (const Unfinished& error) {
      throw Unfinished(about_file(path_, error.what()));
    } catch (const InputError& error) {
      throw_bad_file(path_, error.what());
    }
  }

 private:
  std::filesystem::path path_;
  Id file_;
};

std::optional<std::int64_t> first_image_of(hid_t file, const std::string& name) {
  return parse_integer(attribute_text(find_object(file, name).get(), kFirstImageAttribute).value_or(""));
}

/// The datasets of one file that are read in turn.
class Datasets {
 public:
  Datasets(std::filesystem::path path, const std::string& wanted, bool fills_unwritten,
           std::shared_ptr<InputWatch> watch)
      : file_(std::move(path)), fills_unwritten_(fills_unwritten), watch_(std::move(watch)) {
    file_.use([&](const Id& file) {
      names_ = find_datasets(file.get(), wanted).names;
      is_series_ = is_whole_series(file.get(), names_);
    });
  }

  const std::vector<std::string>& names() const { return names_; }

  std::unique_ptr<ArrayReader> open(std::size_t index) {
    const bool is_new = index == opened_;
    if (is_new) ++opened_;
    try {
      return file_.use([&](const Id& file) {
        if (is_new && is_series_) check_follows(file.get(), index);
        auto array = read_dataset(owned(H5Iget_file_id(file.get())), names_[index], fills_unwritten_, watch_);
        if (index > 0 && array->bytes() == 0 && array->shortfall.empty())
          throw InputError(fmt::format("has no frames in '{}'", names_[index]));
        if (is_new && next_image_ && !array->shape.empty()) *next_image_ += array->shape[0];
        return array;
      });
    } catch (const InputError& error) {
      if (index == 0 || !is_new) throw;
      return no_frames(error.what());
    }
  }

  /// Adds what the file says once for all of them.
  void describe(ArrayFacts& all) {
    file_.use([&](const Id& file) {
      if (attribute_text(find_object(file.get(), names_[0]).get(), kFrameRankAttribute)) return;
      if (names_.size() == 1 && all.shape.size() > 2) all.first_image = first_image_of(file.get(), names_[0]);
      const auto detector = Detector::of(file.get(), names_[0]);
      if (!detector) return;
      detector->describe_invalid(all, [&] {
        Storage storage{.fills_unwritten = true};
        check_storage(find_object(file.get(), names_[0]).get(), names_[0], storage);
        return storage.stored_dtype.value_or(all.dtype);
      });
      detector->describe_experiment(all, first_in_scan(file.get()));
      const auto planned = is_series_ && all.shape.size() > 2 ? detector->planned_frames() : std::nullopt;
      if (all.shortfall.empty() && planned && *planned > all.shape[0]) {
        all.shortfall = about_file(
            file_.path(),
            fmt::format("has {} of the {} frames that its detector was set to take; wait for the rest "
                        "if they are still to come",
                        all.shape[0], *planned));
      }
    });
  }

 private:
  /// Which of the detector's frames the first is. Nothing if that cannot be told, or the rest may not follow.
  std::optional<std::uint64_t> first_in_scan(hid_t file) const {
    if (is_series_ || (names_.size() == 1 && !is_numbered_data(member_of(names_[0])))) return 0;
    const std::vector<std::string> all = numbered_data_in(file, group_of(names_[0]));
    const auto chosen = std::ranges::search(all, names_);
    if (chosen.empty()) return std::nullopt;
    std::uint64_t first = 0;
    for (auto name = all.begin(); name != chosen.begin(); ++name) {
      const Id earlier = find_if_readable(file, *name);
      if (!is_dataset(earlier) || shape_of(earlier.get()).empty()) return std::nullopt;
      first += shape_of(earlier.get()).front();
    }
    return first;
  }

  /// Throws if a data file, or the end of one, is missing before this one.
  void check_follows(hid_t file, std::size_t index) {
    const std::string& name = names_[index];
    const auto first_image = first_image_of(file, name);
    if (index == 0 && first_image) next_image_ = static_cast<std::uint64_t>(*first_image);
    if (index == 0) return;
    if (number_of(name) > number_of(names_[index - 1]) + 1 ||
        (first_image && next_image_ && std::cmp_greater(*first_image, *next_image_))) {
      throw InputError(
          fmt::format("lacks frames between '{}' and '{}'; name the datasets that you want in 'dataset'",
                      names_[index - 1], name));
    }
  }

  SharedFile file_;
  bool fills_unwritten_;
  std::shared_ptr<InputWatch> watch_;
  std::vector<std::string> names_;
  bool is_series_ = false;
  /// Each is first opened in its turn.
  std::size_t opened_ = 0;
  std::optional<std::uint64_t> next_image_;
};

}  // namespace

std::unique_ptr<ArrayReader> read(const std::filesystem::path& path, const std::string& dataset,
                                  ReadOptions options, const std::shared_ptr<InputWatch>& watch) try {
  if (watch) watch->add(path, InputWatch::Kind::hdf5);
  const auto datasets = std::make_shared<Datasets>(path, dataset, options.fills_unwritten, watch);
  std::vector<ArrayPart> parts;
  for (const std::string& name : datasets->names())
    parts.push_back(
        {path.string() + ":" + name, [datasets, index = parts.size()] { return datasets->open(index); }});
  auto all = read_joined(std::move(parts), options.regrouped);
  if (options.describes && all->bytes() > 0 && !all->shape.empty()) datasets->describe(*all);
  return all;
} catch (const Unfinished& error) {
  // It may be the last that a glob has matched.
  return no_frames(error.what());
}

Sources sources_of(const std::filesystem::path& path, const std::string& dataset) {
  SharedFile shared(path);
  const FoundDatasets found = shared.use([&](const Id& file) { return find_datasets(file.get(), dataset); });
  Sources sources{.files = {path}, .name = found.names.front(), .is_guess = found.is_guess};
  std::set seen{path};
  for (const std::string& name : found.names) {
    Storage storage{.fills_unwritten = true};
    try {
      shared.use([&](const Id& file) {
        storage.datasets.clear();
        check_storage(find_object(file.get(), name, &storage.files).get(), name, storage);
      });
    } catch (const InputError& error) {
      log::debug("{}", error.what());
    }
    std::ranges::copy_if(storage.files, std::back_inserter(sources.files),
                         [&](const auto& file) { return seen.insert(file).second; });
    std::ranges::move(storage.datasets, std::back_inserter(sources.datasets));
  }
  return sources;
}

}  // namespace framewire::hdf5
