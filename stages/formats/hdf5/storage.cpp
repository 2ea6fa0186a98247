#include "stages/formats/hdf5/storage.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <climits>
#include <map>

#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/text.h"
#include "stages/formats/axis_order.h"
#include "stages/formats/hdf5/element_type.h"
#include "stages/formats/hdf5/objects.h"
#include "stages/formats/hdf5/series.h"

namespace framewire::hdf5 {
namespace {

[[noreturn]] void throw_unknown_filter(const std::string& name, H5Z_filter_t filter, const char* label) {
  static const std::map<H5Z_filter_t, const char*> known{
      {307, "bzip2"}, {kBitshuffleFilter, "bitshuffle, but with neither LZ4 nor Zstandard"},
      {32013, "ZFP"}, {32017, "SZ"},
      {32024, "SZ3"}, {32026, "Blosc2"}};
  throw InputError(fmt::format(
      "compresses '{}' with filter {} ({}), which framewire lacks; save it with gzip, bitshuffle, "
      "Blosc or Zstandard, as 'h5repack -f GZIP=1 IN OUT' does if HDF5_PLUGIN_PATH leads it to that filter",
      name, filter, known.contains(filter) ? known.at(filter) : printable(label)));
}

/// Returns those that change a chunk's length by more than a checksum, in the order of writing.
std::vector<H5Z_filter_t> check_filters(hid_t creation, const std::string& name) {
  std::vector<H5Z_filter_t> packing;
  for (int index = 0; index < checked(H5Pget_nfilters(creation)); ++index) {
    std::array<unsigned, kParameters> values{};
    std::size_t count = values.size();
    std::array<char, 64> label{};
    const H5Z_filter_t filter =
        checked(H5Pget_filter2(creation, static_cast<unsigned>(index), nullptr, &count, values.data(),
                               label.size() - 1, label.data(), nullptr));
    if (filter != H5Z_FILTER_SHUFFLE && filter != H5Z_FILTER_FLETCHER32) packing.push_back(filter);
    const unsigned compressor = filter == kBitshuffleFilter ? values[kCompressor] : 0;
    if ((compressor != 0 && compressor != kLz4Compressor && compressor != kZstdCompressor) ||
        H5Zfilter_avail(filter) <= 0)
      throw_unknown_filter(name, filter, label.data());
  }
  return packing;
}

void add_chunk_bounds(const std::vector<H5Z_filter_t>& packing, std::size_t bytes, ChunkBounds& bounds) {
  constexpr std::size_t kChecksumBytes = 4;
  if (packing.empty()) return;
  bounds.least = std::min(bounds.least, is_our_filter(packing.front()) ? bytes : 0);
  // What one filter hands to another may have grown.
  bounds.most =
      std::max(bounds.most, packing.size() == 1 ? bytes + kChecksumBytes : bytes + bytes / 8 + kKiB);
}

Shortfall unstored(const std::string& name, const Shape& shape, std::uint64_t stored) {
  return {0, fmt::format(
                 "claims {} values in '{}', and holds {} bytes of them; it was never filled, or is damaged{}",
                 to_string(shape), name, stored,
                 stored == 0 ? ". To read it as its fill value, set 'unwritten: fill'" : "")};
}

/// The first slice that has a chunk which was never written. There must be one.
std::uint64_t first_unwritten(hid_t dataset, const Shape& chunk, const Shape& grid) {
  const Shape strides = strides_of(grid);
  std::vector<hsize_t> corner(grid.size());
  for (std::uint64_t index = 0; index < element_count(grid); ++index) {
    for (std::size_t axis = 0; axis < grid.size(); ++axis)
      corner[axis] = index / strides[axis] % grid[axis] * chunk[axis];
    hsize_t bytes = 0;
    if (H5Dget_chunk_storage_size(dataset, corner.data(), &bytes) < 0 || bytes == 0) return corner[0];
  }
  return 0;
}

Shortfall check_chunks(hid_t dataset, hid_t creation, const std::string& name, const Shape& shape,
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
  if (stored == 0 && !storage.fills_unwritten) return unstored(name, shape, 0);
  add_chunk_bounds(check_filters(creation, name), bytes, storage.chunks);
  Shortfall shortfall;
  if (stored < element_count(grid) && !storage.fills_unwritten) {
    const bool is_linked = !storage.files.empty() && storage.files.front() != file_of(dataset);
    shortfall = {
        first_unwritten(dataset, chunk, grid),
        fmt::format("has only {} of the {} chunks of '{}'{}; it may be unfinished. To read the rest as its "
                    "fill value, set 'unwritten: fill'",
                    stored, element_count(grid), name,
                    is_linked ? " in '" + file_of(dataset).string() + "'" : "")};
  }
  // Plain chunks of whole slices are read straight to their place.
  if (H5Pget_nfilters(creation) == 0 && std::equal(chunk.begin() + 1, chunk.end(), shape.begin() + 1))
    return shortfall;
  grid[0] = 1;
  const std::size_t cached = std::clamp<std::uint64_t>(kLargestCacheBytes / bytes, 1, element_count(grid));
  if (cached < element_count(grid) && shape.size() > 2 && std::min(chunk[0], shape[0]) > 1 && stored > 0) {
    Shape frame = shape;
    frame[0] = 1;
    storage.warning = fmt::format(
        "is slow to read: a frame's chunks, each of {}, exceed the cache of {}, so all are decoded again for "
        "each frame; "
        "save it with a frame a chunk, as 'h5repack -l {}:CHUNK={} IN OUT' does",
        to_string(chunk), human_bytes(kLargestCacheBytes), name_of_object(dataset), fmt::join(frame, "x"));
  }
  storage.cache_bytes = std::max(storage.cache_bytes, cached * bytes);
  storage.cache_chunks = std::max(storage.cache_chunks, cached);
  return shortfall;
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

Shortfall check_storage(hid_t dataset, const std::string& name, Storage& storage, int depth) {
  const Id creation = owned(H5Dget_create_plist(dataset));
  const auto type = element_type_of(dataset);
  if (type && attribute_text(dataset, kFirstImageAttribute)) storage.eiger_dtype = type->dtype;
  const H5D_layout_t layout = H5Pget_layout(creation.get());
  storage.datasets.push_back({file_of(dataset), address_of(dataset), layout == H5D_VIRTUAL});
  if (layout == H5D_VIRTUAL) return check_virtual_sources(dataset, creation.get(), name, storage, depth);
  if (type) storage.stored_dtype = type->dtype;
  const Shape shape = shape_of(dataset);
  if (shape.empty() || element_count(shape) == 0) return {};
  const std::size_t element = H5Tget_size(owned(H5Dget_type(dataset)).get());
  if (layout == H5D_CHUNKED) return check_chunks(dataset, creation.get(), name, shape, element, storage);
  const std::uint64_t bytes = element_count({element_count(shape), element});
  if (H5Pget_external_count(creation.get()) > 0) {
    storage.has_raw_files = depth == 0;
    check_raw_files(dataset, creation.get(), name, bytes, storage);
    return {};
  }
  std::error_code error;
  const std::uint64_t stored =
      std::min<std::uint64_t>(H5Dget_storage_size(dataset), file_size(file_of(dataset), error));
  if (stored >= bytes || (stored == 0 && storage.fills_unwritten)) return {};
  return unstored(name, shape, stored);
}

}  // namespace framewire::hdf5
