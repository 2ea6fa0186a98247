// The library reads a source that it cannot open as zeros, and says nothing.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "pipeline/core/text.h"
#include "stages/formats/hdf5/objects.h"
#include "stages/formats/hdf5/storage.h"

namespace framewire::hdf5 {
namespace {

namespace fs = std::filesystem;

constexpr int kDeepestVirtual = 8;
using Coordinates = std::array<hsize_t, H5S_MAX_RANK>;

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

/// The last place along each axis, or H5S_UNLIMITED.
Coordinates selection_end(hid_t space, Coordinates& start) {
  Coordinates end{};
  if (H5Sget_select_bounds(space, start.data(), end.data()) < 0) end.fill(H5S_UNLIMITED);
  return end;
}

Range slices_of(hid_t target, std::optional<std::uint64_t> block) {
  Coordinates start{};
  const hsize_t last = selection_end(target, start)[0];
  if (last != H5S_UNLIMITED) return {start[0], last + 1 - start[0]};
  Coordinates stride{};
  Coordinates length{};
  if (!block || H5Sget_regular_hyperslab(target, start.data(), stride.data(), nullptr, length.data()) < 0)
    return {0, UINT64_MAX};
  return {start[0] + *block * stride[0], length[0]};
}

bool holds_selection(const Shape& source, hid_t selection, hid_t target, bool is_one_block) {
  Coordinates start{};
  if (H5Sget_select_type(selection) == H5S_SEL_ALL)
    return is_one_block || std::cmp_equal(element_count(source), H5Sget_select_npoints(target));
  const Coordinates end = selection_end(selection, start);
  for (std::size_t axis = 0; axis < source.size(); ++axis) {
    if (end.at(axis) != H5S_UNLIMITED && end.at(axis) >= source[axis]) return false;
  }
  return true;
}

class SourceChecker {
 public:
  SourceChecker(hid_t dataset, std::string name, Storage& storage, int depth)
      : owner_(file_of(dataset)), name_(std::move(name)), storage_(storage), depth_(depth) {
    checked(H5Fget_intent(owned(H5Iget_file_id(dataset)).get(), &intent_));
  }

  void check_mapping(hid_t creation, std::size_t index) {
    const std::string file = text_from(
        [&](char* text, std::size_t size) { return H5Pget_virtual_filename(creation, index, text, size); });
    const std::string dataset = text_from(
        [&](char* text, std::size_t size) { return H5Pget_virtual_dsetname(creation, index, text, size); });
    const Id target = owned(H5Pget_virtual_vspace(creation, index));
    if (H5Sget_select_type(target.get()) == H5S_SEL_NONE) return;
    const Id selection = owned(H5Pget_virtual_srcspace(creation, index));
    const auto names = [&](std::uint64_t block) {
      return Names{for_block(file, block), for_block(dataset, block)};
    };
    const bool numbered = names(0) != names(1);
    for (std::uint64_t block = 0; block == 0 || numbered; ++block) {
      const Source* source = find(names(block));
      if (source == nullptr && block > 0 && find(names(block + 1)) == nullptr) return;
      if (source == nullptr) refuse(names(block), "is missing; keep the files together");
      if (!holds_selection(source->shape, selection.get(), target.get(), numbered)) {
        refuse(names(block), fmt::format("has {} values, not all that are mapped; it may be unfinished",
                                         to_string(source->shape)));
      }
      if (depth_ == 0)
        storage_.sources.push_back(
            {source->file, slices_of(target.get(), numbered ? std::optional(block) : std::nullopt)});
    }
  }

 private:
  /// Of a file, and of a dataset in it.
  using Names = std::pair<std::string, std::string>;
  struct Source {
    fs::path file;
    Shape shape;
  };

  std::string taken_from(const Names& names) const {
    return fmt::format("takes '{}' from '{}' in '{}', which ", name_, names.second, names.first);
  }

  [[noreturn]] void refuse(const Names& names, const std::string& what) const {
    throw InputError(taken_from(names) + what);
  }

  /// Null if it is missing.
  const Source* find(const Names& names) {
    if (const auto known = known_.find(names); known != known_.end()) return &known->second;
    const auto path = locate_source(owner_, names.first);
    if (!path) return nullptr;
    try {
      const Id file = open_file(*path, intent_);
      const Id dataset = find_object(file.get(), names.second, &storage_.files);
      if (!is_dataset(dataset)) return nullptr;
      storage_.files.push_back(*path);
      check_storage(dataset.get(), names.second, storage_, depth_ + 1);
      return &(known_[names] = {*path, shape_of(dataset.get())});
    } catch (const InUse& error) {
      throw InUse(taken_from(names) + error.what());
    } catch (const InputError& error) {
      refuse(names, error.what());
    }
  }

  fs::path owner_;
  std::string name_;
  Storage& storage_;
  int depth_;
  unsigned intent_ = 0;
  std::map<Names, Source> known_;
};

}  // namespace

void check_virtual_sources(hid_t dataset, hid_t creation, const std::string& name, Storage& storage,
                           int depth) {
  if (depth > kDeepestVirtual) throw InputError("is virtual over and over; it may be its own source");
  std::size_t count = 0;
  checked(H5Pget_virtual_count(creation, &count));
  if (count == 0) throw InputError(fmt::format("has no sources for its virtual dataset '{}'", name));
  SourceChecker checker(dataset, name, storage, depth);
  for (std::size_t index = 0; index < count; ++index) checker.check_mapping(creation, index);
}

}  // namespace framewire::hdf5
