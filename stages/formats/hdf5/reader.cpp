#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "pipeline/core/limits.h"
#include "pipeline/core/text.h"
#include "stages/attribute_names.h"
#include "stages/formats/axis_order.h"
#include "stages/formats/hdf5/element_type.h"
#include "stages/formats/hdf5/filters.h"
#include "stages/formats/hdf5/find_datasets.h"
#include "stages/formats/hdf5/hdf5.h"
#include "stages/formats/hdf5/objects.h"
#include "stages/formats/hdf5/status.h"
#include "stages/formats/hdf5/storage.h"

namespace framewire::hdf5 {
namespace {

/// Runs `work` on the open file, and puts the file's name before any error.
template <class Work>
auto with_file(const std::filesystem::path& path, Work work) {
  const Lock lock;
  try {
    try {
      return work(open_file(path, H5F_ACC_RDONLY));
    } catch (const InUse&) {
      // A detector's software may allow that.
      return work(open_file(path, H5F_ACC_SWMR_READ));
    }
  } catch (const InputError& error) {
    throw_bad_file(path, error.what());
  }
}

class DatasetReader final : public ArrayReader {
 public:
  DatasetReader(std::filesystem::path path, Id file, std::string name)
      : path_(std::move(path)), name_(std::move(name)), file_(std::move(file)) {
    inspect();
    granule_bytes = size_of(dtype);
    // Sources that may grow can differ in length, and the library would fill the shorter ones up.
    if (!storage_.sources.empty() && shape_of(open_dataset(H5D_VDS_FIRST_MISSING).get()) < shape)
      throw InputError(
          fmt::format("takes '{}' from sources of which some end early; they may be unfinished", name_));
    dataset_ = open_dataset();
  }

  const std::vector<std::filesystem::path>& files() const { return storage_.files; }
  const std::string& unwritten() const { return storage_.unwritten; }

  void watch_with(std::shared_ptr<InputWatch> watch) {
    watch_ = std::move(watch);
    fixed_files_ = {storage_.files.begin(), storage_.files.end()};
    fixed_files_.insert(path_);
    const bool growing = is_being_written();
    for (const std::filesystem::path& file : fixed_files_) {
      watch_->add(file, InputWatch::Kind::hdf5);
      if (growing) watch_->expect_growth(file);
    }
    for (const Storage::VirtualSource& source : storage_.sources) fixed_files_.erase(source.file);
    fixed_files_.insert(path_);
  }

  void read(std::uint64_t offset, std::span<std::byte> bytes) override {
    const Lock lock;
    expect_chunks_of_at_least(storage_.smallest_chunk);
    for (std::size_t done = 0; done < bytes.size();) {
      try {
        done += granule_bytes * read_box((offset + done) / granule_bytes,
                                         (bytes.size() - done) / granule_bytes, &bytes[done]);
      } catch (const InputError& error) {
        check_files();
        throw_bad_file(path_, error.what());
      }
      // The library makes up zeros for what lies past the end of a file.
      check_files();
    }
  }

 private:
  bool is_being_written() const {
    const Lock lock;
    unsigned intent = 0;
    checked(H5Fget_intent(file_.get(), &intent));
    if ((intent & H5F_ACC_SWMR_READ) != 0) return true;
    const Id status = is_ours_ ? find_object(file_.get(), kStatusName) : Id();
    return is_dataset(status) && dataset_text(status.get()) == kRunning;
  }

  void check_files() const {
    if (!watch_) return;
    for (const auto* files : {&fixed_files_, &open_sources_}) {
      for (const std::filesystem::path& file : *files) watch_->check(file);
    }
  }

  void inspect() {
    const Id dataset = find_object(file_.get(), name_, &storage_.files);
    auto type = element_type_of(dataset.get());
    if (!type) {
      throw InputError(fmt::format("has elements of no known type in '{}'; save it as one of {}", name_,
                                   join(dtype_names(), ", ")));
    }
    check_storage(dataset.get(), name_, storage_);
    dtype = type->dtype;
    type_ = std::move(type->in_memory);
    shape = shape_of(dataset.get());
    if (bytes() == UINT64_MAX)
      throw InputError(fmt::format("claims {} values in '{}', which is more than a file can hold",
                                   to_string(shape), name_));
    if (shape.size() == 2 && attribute_text(dataset.get(), kFrameRankAttribute) == "1")
      stated_frame = {shape[1]};
    is_ours_ = attribute_text(dataset.get(), kFrameRankAttribute).has_value();
    if (is_ours_) recall_radar_facts();
  }

  void recall_radar_facts() {
    const Id stored = find_object(file_.get(), kAttributesName);
    const auto facts =
        nlohmann::json::parse(is_dataset(stored) ? dataset_text(stored.get()) : "", nullptr, false);
    for (const char* name : kRadarFacts) {
      if (facts.contains(name) && facts[name].is_string()) attributes[name] = facts[name];
    }
  }

  Id open_dataset(H5D_vds_view_t view = H5D_VDS_LAST_AVAILABLE) const {
    const Id access = dataset_access(storage_.has_raw_files);
    const std::size_t slots = std::min(8 * storage_.cache_chunks, kMiB) + 1;
    checked(H5Pset_chunk_cache(access.get(), slots, storage_.cache_bytes, H5D_CHUNK_CACHE_W0_DEFAULT));
    checked(H5Pset_virtual_view(access.get(), view));
    return owned(H5Dopen2(file_.get(), name_.c_str(), access.get()));
  }

  /// Reads the largest box that begins at element `first` and has at most `limit`. Returns how many it had.
  std::uint64_t read_box(std::uint64_t first, std::uint64_t limit, std::byte* to) {
    const Shape strides = strides_of(shape);
    std::vector<hsize_t> start(shape.size());
    Shape box = shape;
    bool is_outer = true;
    for (std::size_t axis = 0; axis < shape.size() && is_outer; ++axis) {
      start[axis] = first / strides[axis] % shape[axis];
      is_outer = first % strides[axis] != 0 || limit < strides[axis];
      box[axis] = is_outer ? 1 : std::min<std::uint64_t>(limit / strides[axis], shape[axis] - start[axis]);
    }
    prepare_sources({start[0], box[0]});
    if (!space_) space_ = owned(H5Dget_space(dataset_.get()));
    const std::vector<hsize_t> count(box.begin(), box.end());
    checked(H5Sselect_hyperslab(space_.get(), H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr));
    checked(H5Dread(dataset_.get(), type_.get(), make_space(box).get(), space_.get(), H5P_DEFAULT, to));
    return element_count(box);
  }

  /// The library keeps each source open, with its caches, until the virtual dataset is closed.
  void prepare_sources(Range slices) {
    constexpr std::size_t kSpareBytes = 4 * kMiB;
    std::set<std::filesystem::path> needed;
    for (const Storage::VirtualSource& source : storage_.sources) {
      if (source.slices.first < slices.end() && slices.first < source.slices.end())
        needed.insert(source.file);
    }
    const auto spare =
        std::ranges::count_if(open_sources_, [&](const auto& file) { return !needed.contains(file); });
    if (static_cast<std::size_t>(spare) * (storage_.cache_bytes + kMiB) > kSpareBytes) {
      dataset_ = {};
      dataset_ = open_dataset();
      open_sources_.clear();
    }
    for (const std::filesystem::path& file : needed) {
      if (open_sources_.insert(file).second && ::access(file.c_str(), R_OK) != 0)
        throw InputError(fmt::format("takes '{}' from '{}', which has gone missing", name_, file.string()));
    }
  }

  std::filesystem::path path_;
  std::string name_;
  Id file_;
  Storage storage_;
  Id type_;
  Id dataset_;
  Id space_;
  std::set<std::filesystem::path> open_sources_;
  bool is_ours_ = false;
  std::shared_ptr<InputWatch> watch_;
  /// Those that any read may touch, unlike the sources.
  std::set<std::filesystem::path> fixed_files_;
};

std::vector<std::string> datasets_in(const std::filesystem::path& path, const std::string& wanted) {
  return with_file(path, [&](Id file) { return find_datasets(file.get(), wanted); });
}

std::unique_ptr<DatasetReader> open_reader(const std::filesystem::path& path, const std::string& name) {
  return with_file(path,
                   [&](Id file) { return std::make_unique<DatasetReader>(path, std::move(file), name); });
}

}  // namespace

std::unique_ptr<ArrayReader> read(const std::filesystem::path& path, const std::string& dataset,
                                  bool regrouped, bool fills_unwritten,
                                  const std::shared_ptr<InputWatch>& watch) {
  if (watch) watch->add(path, InputWatch::Kind::hdf5);
  const auto open = [path, fills_unwritten, watch](const std::string& name) {
    auto reader = open_reader(path, name);
    if (watch) reader->watch_with(watch);
    if (reader->unwritten().empty() || fills_unwritten) return reader;
    throw_bad_file(path,
                   reader->unwritten() +
                       "; it may be unfinished. To read the rest as its fill value, set 'unwritten: fill'");
  };
  std::vector<ArrayPart> parts;
  for (const std::string& name : datasets_in(path, dataset))
    parts.push_back({path.string() + ":" + name, [open, name] { return open(name); }});
  return read_joined(std::move(parts), regrouped);
}

std::vector<std::filesystem::path> files_of(const std::filesystem::path& path, const std::string& dataset) {
  std::vector files{path};
  std::set seen{path};
  for (const std::string& name : datasets_in(path, dataset)) {
    const auto reader = open_reader(path, name);
    std::ranges::copy_if(reader->files(), std::back_inserter(files),
                         [&](const auto& file) { return seen.insert(file).second; });
  }
  return files;
}

}  // namespace framewire::hdf5
