// The library reads a source that it cannot open as zeros, and says nothing.
#include <fmt/core.h>

#include <map>

#include "pipeline/base/core/text.h"
#include "stages/formats/hdf5/links.h"
#include "stages/formats/hdf5/masters.h"
#include "stages/formats/hdf5/objects.h"
#include "stages/formats/hdf5/storage.h"
#include "stages/formats/hdf5/virtual_mapping.h"

namespace framewire::hdf5 {
namespace {

namespace fs = std::filesystem;

constexpr int kDeepestVirtual = 8;

/// In a source's names %b is the number of a block, and %% is a plain %.
std::string for_block(std::string_view pattern, std::uint64_t block) {
  std::string name;
  for (; !pattern.empty(); pattern.remove_prefix(1)) {
    const bool is_number = pattern.starts_with("%b");
    if (is_number || pattern.starts_with("%%")) pattern.remove_prefix(1);
    name += is_number ? std::to_string(block) : std::string(1, pattern.front());
  }
  return name;
}

std::optional<fs::path> locate_source(const fs::path& owner, const fs::path& name) {
  if (name == ".") return owner;
  const char* prefixes = std::getenv("HDF5_VDS_PREFIX");
  return locate_linked_file(owner, name,
                            prefixes != nullptr ? split(prefixes, ':') : std::vector<std::string>());
}

class SourceChecker {
 public:
  SourceChecker(hid_t dataset, std::string name, Storage& storage, int depth)
      : owner_(file_of(dataset)),
        name_(std::move(name)),
        shape_(shape_of(dataset)),
        storage_(storage),
        depth_(depth),
        is_swmr_(is_opened_for_swmr(dataset)),
        recording_(recording_of_master(owned(H5Iget_file_id(dataset)))) {}

  void check_mapping(hid_t creation, std::size_t index) {
    const std::string file = text_from(
        [&](char* text, std::size_t size) { return H5Pget_virtual_filename(creation, index, text, size); });
    const std::string dataset = text_from(
        [&](char* text, std::size_t size) { return H5Pget_virtual_dsetname(creation, index, text, size); });
    const VirtualMapping mapping(creation, index, shape_);
    if (mapping.is_empty()) return;
    mapping_ = index;
    const auto names = [&](std::uint64_t block) {
      return Names{for_block(file, block), for_block(dataset, block)};
    };
    const bool numbered = names(0) != names(1);
    for (std::uint64_t block = 0; block == 0 || numbered; ++block) {
      Source& source = find(names(block));
      if (source.is_missing && block > 0 && find(names(block + 1)).is_missing) return;
      check_source(source, names(block), mapping, numbered ? std::optional(block) : std::nullopt);
      if (!source.is_open) return;
      source.taken.insert(mapping.taken_from(source.shape));
    }
  }

  /// Call after the last mapping.
  void mark_partly_used() {
    for (const auto& [names, source] : known_) {
      std::uint64_t values = 0;
      for (const auto& [corner, count] : source.taken) values += count;
      if (values >= element_count(source.shape)) continue;
      for (std::uint64_t i = source.datasets.first; i < source.datasets.end(); ++i)
        storage_.datasets[i].is_whole = false;
    }
  }

  Shortfall shortfall;

 private:
  /// Of a file, and of a dataset in it.
  using Names = std::pair<std::string, std::string>;
  struct Source {
    /// Empty if there is none.
    fs::path file;
    bool is_missing = false;
    bool is_open = false;
    Shape shape;
    Shortfall shortfall{0, "is missing; keep the files together"};
    /// Its place in Storage::datasets, with those behind it.
    Range datasets;
    /// By their corners, so that values which are mapped twice count once.
    std::map<Shape, std::uint64_t> taken;
  };

  std::string taken_from(const Names& names) const {
    return fmt::format("takes '{}' from '{}' in '{}', which ", name_, names.second, names.first);
  }

  void check_source(const Source& source, const Names& names, const VirtualMapping& mapping,
                    std::optional<std::uint64_t> block) {
    const Range slices = mapping.slices(block);
    if (depth_ == 0 && !source.file.empty())
      storage_.sources.push_back(
          {source.file, slices, names.second, mapping.whole_slices(source.shape, block)});
    Shortfall own = source.shortfall;
    if (!own.why.empty()) {
      own.whole = mapping.first_lacking(source.shape, own.whole, slices);
      // What it lacks is not mapped.
      if (own.whole == slices.end()) own = {};
    }
    if (source.is_open && !mapping.is_held_by(source.shape, slices)) {
      own.keep_earlier({mapping.first_lacking(source.shape, UINT64_MAX, slices),
                        fmt::format("has {} values, not all that are mapped; it may be unfinished",
                                    to_string(source.shape))});
    }
    if (!own.why.empty()) shortfall.keep_earlier({own.whole, taken_from(names) + own.why});
  }

  Source& find(const Names& names) {
    const auto [known, is_new] = known_.try_emplace(names);
    Source& source = known->second;
    if (!is_new) return source;
    source.file = locate_source(owner_, names.first).value_or("");
    try {
      if (!source.file.empty()) open(source, names.second);
      source.is_missing = !source.is_open;
    } catch (const InUse& error) {
      if (!is_swmr_) throw InUse(taken_from(names) + error.what());
      source.shortfall.why = error.what();
    } catch (const InputError& error) {
      // Else one that is its own source would be tried along every way to it.
      if (depth_ > 0) throw InputError(taken_from(names) + error.what());
      source.shortfall.why = error.what();
    }
    return source;
  }

  void open(Source& source, const std::string& name) {
    storage_.files.push_back(source.file);
    const Id file = open_file(source.file, is_swmr_ ? H5F_ACC_SWMR_READ : H5F_ACC_RDONLY);
    const Id dataset = find_object(file.get(), name, &storage_.files);
    if (!is_dataset(dataset)) return;
    const std::size_t first = storage_.datasets.size();
    source.shortfall = check_storage(dataset.get(), name, storage_, depth_ + 1);
    if (!recording_.empty() && !is_source_of(file, recording_, mapping_))
      source.shortfall = {0, "is not the file that was recorded under that name; put that one back"};
    source.datasets = {first, storage_.datasets.size() - first};
    source.shape = shape_of(dataset.get());
    source.is_open = true;
  }

  fs::path owner_;
  std::string name_;
  Shape shape_;
  Storage& storage_;
  int depth_;
  bool is_swmr_;
  /// Empty unless framewire wrote the master.
  std::string recording_;
  std::size_t mapping_ = 0;
  std::map<Names, Source> known_;
};

}  // namespace

Shortfall check_virtual_sources(hid_t dataset, hid_t creation, const std::string& name, Storage& storage,
                                int depth) {
  if (depth > kDeepestVirtual) throw InputError("is virtual over and over; it may be its own source");
  std::size_t count = 0;
  checked(H5Pget_virtual_count(creation, &count));
  if (count == 0) throw InputError(fmt::format("has no sources for its virtual dataset '{}'", name));
  SourceChecker checker(dataset, name, storage, depth);
  for (std::size_t index = 0; index < count; ++index) checker.check_mapping(creation, index);
  checker.mark_partly_used();
  return checker.shortfall;
}

}  // namespace framewire::hdf5
