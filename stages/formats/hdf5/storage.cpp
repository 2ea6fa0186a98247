#include "stages/formats/hdf5/storage.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <climits>

#include "pipeline/core/limits.h"
#include "pipeline/core/text.h"
#include "stages/formats/hdf5/filters.h"

namespace framewire::hdf5 {
namespace {

constexpr std::size_t kLargestCacheBytes = 256 * kMiB;

/// Returns the first filter that changes a chunk's length, or else the shuffle, or 0 with none.
H5Z_filter_t check_filters(hid_t creation, const std::string& name) {
  H5Z_filter_t first = 0;
  for (int index = checked(H5Pget_nfilters(creation)); index-- > 0;) {
    std::array<unsigned, kParameters> values{};
    std::size_t count = values.size();
    std::array<char, 64> label{};
    const H5Z_filter_t filter =
        checked(H5Pget_filter2(creation, static_cast<unsigned>(index), nullptr, &count, values.data(),
                               label.size() - 1, label.data(), nullptr));
    if (first == 0 || (filter != H5Z_FILTER_SHUFFLE && filter != H5Z_FILTER_FLETCHER32)) first = filter;
    const bool other_compressor =
        filter == kBitshuffleFilter && values[kCompressor] != 0 && values[kCompressor] != kLz4Compressor;
    if (other_compressor || H5Zfilter_avail(filter) <= 0) {
      throw InputError(
          fmt::format("compresses '{}' with filter {} ({}), which framewire lacks; save it with gzip, "
                      "bitshuffle-LZ4 or none",
                      name, filter, other_compressor ? "bitshuffle, but not with LZ4" : label.data()));
    }
  }
  return first;
}

[[noreturn]] void throw_unstored(const std::string& name, const Shape& shape, std::uint64_t stored) {
  throw InputError(
      fmt::format("claims {} values in '{}', and holds {} bytes of them; it was never filled, or is damaged",
                  to_string(shape), name, stored));
}

void check_chunks(hid_t dataset, hid_t creation, const std::string& name, const Shape& shape,
                  std::size_t element, Storage& storage) {
  std::vector<hsize_t> lengths(shape.size());
  checked(H5Pget_chunk(creation, static_cast<int>(lengths.size()), lengths.data()));
  const Shape chunk(lengths.begin(), lengths.end());
  const std::uint64_t bytes = element_count({element_count(chunk), element});
  if (bytes == 0 || bytes > kMaxFrameBytes) {
    throw InputError(fmt::format("keeps '{}' in chunks of {}, and the limit is {}; save it with smaller ones",
                                 name, to_string(chunk), human_bytes(kMaxFrameBytes)));
  }
  Shape grid;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) grid.push_back((shape[axis] - 1) / chunk[axis] + 1);
  hsize_t stored = 0;
  checked(H5Dget_num_chunks(dataset, owned(H5Dget_space(dataset)).get(), &stored));
  if (stored == 0) throw_unstored(name, shape, 0);
  if (stored < element_count(grid) && storage.unwritten.empty()) {
    storage.unwritten =
        fmt::format("has only {} of the {} chunks of '{}'{}", stored, element_count(grid), name,
                    storage.files.empty() || storage.files.front() == file_of(dataset)
                        ? ""
                        : " in '" + file_of(dataset).string() + "'");
  }
  const H5Z_filter_t filter = check_filters(creation, name);
  const bool is_ours = filter == kBitshuffleFilter || filter == kLz4Filter || filter == H5Z_FILTER_DEFLATE;
  if (filter != 0) storage.smallest_chunk = std::min(storage.smallest_chunk, is_ours ? bytes : 0);
  // Plain chunks of whole slices are read straight to their place.
  if (filter == 0 && std::equal(chunk.begin() + 1, chunk.end(), shape.begin() + 1)) return;
  grid[0] = 1;
  const std::size_t cached = std::clamp<std::uint64_t>(kLargestCacheBytes / bytes, 1, element_count(grid));
  storage.cache_bytes = std::max(storage.cache_bytes, cached * bytes);
  storage.cache_chunks = std::max(storage.cache_chunks, cached);
}

/// For values that lie in raw files of their own, one after the other.
void check_raw_files(hid_t dataset, hid_t creation, const std::string& name, std::uint64_t bytes,
                     Storage& storage) {
  for (int index = 0; index < H5Pget_external_count(creation) && bytes > 0; ++index) {
    std::array<char, PATH_MAX> text{};
    off_t offset = 0;
    hsize_t size = 0;
    checked(H5Pget_external(creation, static_cast<unsigned>(index), text.size() - 1, text.data(), &offset,
                            &size));
    const std::filesystem::path file = file_of(dataset).parent_path() / text.data();
    const std::uint64_t share = std::min<std::uint64_t>(bytes, size);
    std::error_code error;
    if (const auto length = file_size(file, error);
        error || length < share || std::cmp_less(length - share, offset)) {
      throw InputError(fmt::format(
          "keeps '{}' in '{}', which is missing or truncated; keep the files together", name, file.string()));
    }
    storage.files.push_back(file);
    bytes -= share;
  }
}

}  // namespace

void check_storage(hid_t dataset, const std::string& name, Storage& storage, int depth) {
  const Id creation = owned(H5Dget_create_plist(dataset));
  const H5D_layout_t layout = H5Pget_layout(creation.get());
  if (layout == H5D_VIRTUAL) return check_virtual_sources(dataset, creation.get(), name, storage, depth);
  const Shape shape = shape_of(dataset);
  if (shape.empty() || element_count(shape) == 0) return;
  const std::size_t element = H5Tget_size(owned(H5Dget_type(dataset)).get());
  if (layout == H5D_CHUNKED) return check_chunks(dataset, creation.get(), name, shape, element, storage);
  const std::uint64_t bytes = element_count({element_count(shape), element});
  if (H5Pget_external_count(creation.get()) > 0) {
    storage.has_raw_files = depth == 0;
    return check_raw_files(dataset, creation.get(), name, bytes, storage);
  }
  std::error_code error;
  const std::uint64_t stored =
      std::min<std::uint64_t>(H5Dget_storage_size(dataset), file_size(file_of(dataset), error));
  if (stored < bytes) throw_unstored(name, shape, stored);
}

}  // namespace framewire::hdf5
