#include "stages/formats/hdf5/reader.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "framewire/invalid_pixels.h"
#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/log.h"
#include "pipeline/base/core/text.h"
#include "stages/formats/axis_order.h"
#include "stages/formats/hdf5/element_type.h"
#include "stages/formats/hdf5/filters.h"
#include "stages/formats/hdf5/hdf5.h"
#include "stages/formats/hdf5/objects.h"
#include "stages/formats/hdf5/status.h"
#include "stages/formats/hdf5/storage.h"
#include "stages/formats/hdf5/virtual_slices.h"

namespace framewire::hdf5 {
namespace {

class DatasetReader final : public ArrayReader {
 public:
  DatasetReader(Id file, std::string name, bool fills_unwritten)
      : path_(file_of(file.get())),
        name_(std::move(name)),
        file_(std::move(file)),
        storage_{.fills_unwritten = fills_unwritten} {
    Shortfall lack = inspect();
    granule_bytes = size_of(dtype);
    warning = storage_.warning;
    if (lack.whole > 0 && !storage_.sources.empty()) lack.keep_earlier(uneven_sources());
    if (lack.whole > 0) dataset_ = open_dataset();
    if (lack.whole > 0 && !lacks_frames()) find_stored();
    if (lack.why.empty() || shape.empty()) return;
    shortfall = about_file(path_, lack.why);
    // The first rows of an image are not a smaller image.
    stated_frame = usual_frame();
    shape[0] = std::min(shape[0], lack.whole);
  }

  void watch_with(std::shared_ptr<InputWatch> watch) {
    watch_ = std::move(watch);
    std::set<std::filesystem::path> files(storage_.files.begin(), storage_.files.end());
    files.insert(path_);
    const bool growing = is_being_written();
    for (const std::filesystem::path& file : files) {
      watch_->add(file, InputWatch::Kind::hdf5);
      if (growing) watch_->expect_growth(file);
    }
    for (const Storage::VirtualSource& source : storage_.sources) files.erase(source.file);
    files.insert(path_);
    fixed_files_ = std::make_shared<std::set<std::filesystem::path>>(std::move(files));
  }

  void read(std::uint64_t offset, std::span<std::byte> bytes) override {
    const Lock lock;
    const ExpectedChunks expected(storage_.chunks);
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

  bool locate(Range bytes, Fetch& fetch) override {
    if (!is_whole_slices(bytes)) return false;
    const Lock lock;
    const std::uint64_t end = bytes.end() / slice_bytes_;
    for (std::uint64_t slice = bytes.first / slice_bytes_; slice < end;) {
      const auto found = find_slices({slice, end - slice});
      if (!found || !found->dataset->locate(found->slices, fetch)) return false;
      add_check(*found, fetch);
      slice += found->slices.count;
    }
    return true;
  }

  bool locate_chunk(Range bytes, std::size_t most, Fetch& fetch) override {
    if (bytes.count != slice_bytes_ || !is_whole_slices(bytes)) return false;
    const Lock lock;
    const auto found = find_slices({bytes.first / slice_bytes_, 1});
    if (!found || !found->dataset->locate_chunk(found->slices.first, most, fetch)) return false;
    add_check(*found, fetch);
    return true;
  }

 private:
  bool is_whole_slices(Range bytes) const {
    return slice_bytes_ > 0 && bytes.first % slice_bytes_ == 0 && bytes.count % slice_bytes_ == 0;
  }

  void find_stored() try {
    slice_bytes_ = bytes() / shape[0];
    if (storage_.sources.empty()) {
      stored_ = StoredDataset::open(open_dataset(), type_.get());
    } else {
      virtual_.emplace(storage_.sources, type_.get(),
                       is_opened_for_swmr(file_.get()) ? H5F_ACC_SWMR_READ : H5F_ACC_RDONLY);
    }
    const auto first = shape.size() > 1 ? find_slices({0, 1}) : std::nullopt;
    if (first && first->dataset->has_bslz4_slices()) bslz4_chunk_bytes = slice_bytes_;
  } catch (const InputError& error) {
    // The library may still read it, or will say why not.
    log::debug("{}", about_file(path_, error.what()));
  }

  std::optional<VirtualSlices::Found> find_slices(Range slices) {
    if (stored_) return VirtualSlices::Found{.dataset = stored_.get(), .slices = slices};
    return virtual_ ? virtual_->find(slices) : std::nullopt;
  }

  void add_check(const VirtualSlices::Found& found, Fetch& fetch) const {
    if (!watch_) return;
    fetch.add_check([watch = watch_, files = fixed_files_] {
      for (const std::filesystem::path& file : *files) watch->check(file);
    });
    if (found.file != nullptr) fetch.add_check([watch = watch_, file = *found.file] { watch->check(file); });
  }

  bool is_being_written() const {
    if (is_opened_for_swmr(file_.get())) return true;
    const Id status = is_ours_ ? find_object(file_.get(), kStatusName) : Id();
    return is_dataset(status) && dataset_text(status.get()) == kRunning;
  }

  void check_files() const {
    if (!watch_) return;
    for (const auto* files : {fixed_files_.get(), &open_sources_}) {
      for (const std::filesystem::path& file : *files) watch_->check(file);
    }
  }

  Shortfall inspect() {
    const Id dataset = find_object(file_.get(), name_, &storage_.files);
    auto type = element_type_of(dataset.get());
    if (!type) {
      throw InputError(fmt::format("has elements of no known type in '{}'; save it as one of {}", name_,
                                   join(dtype_names(), ", ")));
    }
    Shortfall lack = check_storage(dataset.get(), name_, storage_);
    dtype = type->dtype;
    type_ = std::move(type->in_memory);
    shape = shape_of(dataset.get());
    if (bytes() == UINT64_MAX)
      throw InputError(fmt::format("claims {} values in '{}', which is more than a file can hold",
                                   to_string(shape), name_));
    if (shape.size() == 2 && attribute_text(dataset.get(), kFrameRankAttribute) == "1")
      stated_frame = {shape[1]};
    is_ours_ = attribute_text(dataset.get(), kFrameRankAttribute).has_value();
    if (!is_ours_ && storage_.eiger_dtype) note_eiger_marks(*storage_.eiger_dtype);
    return lack;
  }

  /// A virtual dataset's type may be wider than the detector's, or narrower, to which the library clips.
  void note_eiger_marks(DType written) {
    const auto mark = InvalidRule::marks_of(written).equal;
    if (!mark || traits_of(dtype).complex) return;
    InvalidRule rule = InvalidRule::marks_of(dtype);
    rule.equal =
        dtype == DType::f32 ? static_cast<float>(*mark) : std::min(*mark, rule.equal.value_or(*mark));
    rule.store(attributes);
  }

  /// Sources that may grow can differ in length, and the library would fill the shorter ones up.
  Shortfall uneven_sources() const {
    const Shape even = shape_of(open_dataset(H5D_VDS_FIRST_MISSING).get());
    if (even >= shape) return {};
    return {std::equal(even.begin() + 1, even.end(), shape.begin() + 1) ? even[0] : 0,
            fmt::format("takes '{}' from sources of which some end early; they may be unfinished", name_)};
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

  /// To open the dataset anew takes a time for each mapping. So that it is done only so many times in all,
  /// sources that are no longer needed may take as much memory as the mappings do.
  std::size_t most_spare_sources() const {
    const std::size_t bytes = std::max(4 * kMiB, storage_.sources.size() * 32 * kKiB);
    // The library would read a source that it has no descriptor for as zeros.
    const auto descriptors = static_cast<std::size_t>(::sysconf(_SC_OPEN_MAX)) / 8;
    return std::min(bytes / (storage_.cache_bytes + kMiB), descriptors);
  }

  /// The library keeps each source open, with its caches, until the virtual dataset is closed.
  void prepare_sources(Range slices) {
    std::set<std::filesystem::path> needed;
    for (const Storage::VirtualSource& source : storage_.sources) {
      if (source.slices.first < slices.end() && slices.first < source.slices.end())
        needed.insert(source.file);
    }
    const auto spare =
        std::ranges::count_if(open_sources_, [&](const auto& file) { return !needed.contains(file); });
    if (std::cmp_greater(spare, most_spare_sources())) {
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
  std::uint64_t slice_bytes_ = 0;
  /// One or the other, where values can be fetched without the library.
  std::unique_ptr<StoredDataset> stored_;
  std::optional<VirtualSlices> virtual_;
  std::set<std::filesystem::path> open_sources_;
  bool is_ours_ = false;
  std::shared_ptr<InputWatch> watch_;
  /// Those that any read may touch, unlike the sources.
  std::shared_ptr<const std::set<std::filesystem::path>> fixed_files_;
};

}  // namespace

std::unique_ptr<ArrayReader> read_dataset(Id file, const std::string& name, bool fills_unwritten,
                                          const std::shared_ptr<InputWatch>& watch) {
  auto reader = std::make_unique<DatasetReader>(std::move(file), name, fills_unwritten);
  if (watch) reader->watch_with(watch);
  return reader;
}

}  // namespace framewire::hdf5
