#include "stages/formats/hdf5/stored_dataset.h"

#include <algorithm>
#include <cstring>

#include "pipeline/base/core/limits.h"
#include "stages/codecs/bitshuffle.h"
#include "stages/formats/axis_order.h"
#include "stages/formats/hdf5/storage.h"

namespace framewire::hdf5 {
namespace {

/// Copies a box of `lengths`, whose last is in bytes, between arrays with those strides in bytes.
void copy_box(const std::byte* from, const std::uint64_t* from_strides, std::byte* to,
              const std::uint64_t* to_strides, std::span<const std::uint64_t> lengths) {
  if (lengths.size() == 1) {
    std::memcpy(to, from, lengths[0]);
    return;
  }
  for (std::uint64_t i = 0; i < lengths[0]; ++i)
    copy_box(from + i * *from_strides, from_strides + 1, to + i * *to_strides, to_strides + 1,
             lengths.subspan(1));
}

Shape byte_strides(const Shape& shape, std::size_t element) {
  Shape strides = strides_of(shape);
  for (std::uint64_t& stride : strides) stride *= element;
  return strides;
}

}  // namespace

struct StoredDataset::Layout {
  InputFile file;
  std::size_t element = 0;
  Shape shape;
  Shape strides{};
  /// Empty if it is in one piece, from `offset` on.
  Shape chunk{};
  Shape chunk_strides{};
  std::uint64_t offset = 0;
  FilterChain filters{};

  std::size_t slice_bytes() const { return strides[0]; }
  std::size_t chunk_bytes() const { return chunk[0] * chunk_strides[0]; }
  bool has_whole_slices() const { return std::equal(chunk.begin() + 1, chunk.end(), shape.begin() + 1); }

  /// Returns whether they are of a kind that can be fetched.
  bool describe_chunks(hid_t creation, bool is_one_slice) {
    // More would take longer to find than the library takes to read them.
    constexpr std::uint64_t kMostChunksInRow = 16384;
    std::vector<hsize_t> lengths(shape.size() - (is_one_slice ? 1 : 0));
    checked(H5Pget_chunk(creation, static_cast<int>(lengths.size()), lengths.data()));
    if (is_one_slice) chunk.push_back(1);
    chunk.insert(chunk.end(), lengths.begin(), lengths.end());
    const std::uint64_t bytes = element_count({element_count(chunk), element});
    unsigned options = 0;
    checked(H5Pget_chunk_opts(creation, &options));
    auto chain = FilterChain::of(creation, element);
    if (!chain || options != 0 || bytes == 0 || bytes > kMaxFrameBytes) return false;
    filters = std::move(*chain);
    chunk_strides = byte_strides(chunk, element);
    std::uint64_t in_row = 1;
    for (std::size_t axis = 1; axis < shape.size(); ++axis) in_row *= (shape[axis] - 1) / chunk[axis] + 1;
    const bool is_kept = chunk[0] > 1 && !(filters.is_empty() && has_whole_slices());
    // Each thread would hold one, to take a corner of it.
    const bool dwarfs_slices = bytes / chunk[0] > std::max<std::uint64_t>(8 * strides[0], 16 * kMiB);
    return in_row <= kMostChunksInRow && !dwarfs_slices && (!is_kept || in_row * bytes <= kLargestCacheBytes);
  }
};

class StoredDataset::Chunk {
 public:
  Chunk(std::shared_ptr<const Layout> layout, Shape corner, ChunkPlace place)
      : layout_(std::move(layout)), corner_(std::move(corner)), place_(place) {}

  std::uint64_t first_slice() const { return corner_[0]; }
  Range stored() const { return place_.bytes; }

  /// Puts its share of `slices` in its place among them, which begin at `to`.
  void give(Range slices, std::byte* to, const ScratchPool& scratch) {
    const Layout& all = *layout_;
    if (all.has_whole_slices() && slices.count == all.chunk[0])
      return decode({to, all.chunk_bytes()}, scratch);
    Shape lengths{slices.count};
    for (std::size_t axis = 1; axis < corner_.size(); ++axis) {
      lengths.push_back(std::min(all.chunk[axis], all.shape[axis] - corner_[axis]));
      to += corner_[axis] * all.strides[axis];
    }
    lengths.back() *= all.element;
    const ScratchPool::Loan values = decoded(scratch, slices.count < all.chunk[0]);
    copy_box(&values.bytes[(slices.first - corner_[0]) * all.chunk_strides[0]], all.chunk_strides.data(), to,
             all.strides.data(), lengths);
  }

 private:
  void decode(std::span<std::byte> values, const ScratchPool& scratch) const {
    if (layout_->filters.is_empty()) return layout_->file.read(place_.bytes.first, values);
    const ScratchPool::Loan stored = scratch.borrow(place_.bytes.count);
    layout_->file.read(place_.bytes.first, stored.bytes);
    layout_->filters.undo(stored.bytes, place_.skipped_filters, values, scratch);
  }

  /// One that other frames need too is decoded by the first to come.
  ScratchPool::Loan decoded(const ScratchPool& scratch, bool is_shared) {
    const std::scoped_lock lock(mutex_);
    if (kept_.owner) return kept_;
    ScratchPool::Loan values = scratch.borrow(layout_->chunk_bytes());
    decode(values.bytes, scratch);
    if (is_shared) kept_ = values;
    return values;
  }

  std::shared_ptr<const Layout> layout_;
  Shape corner_;
  ChunkPlace place_;
  std::mutex mutex_;
  ScratchPool::Loan kept_;
};

std::unique_ptr<StoredDataset> StoredDataset::open(Id dataset, hid_t type, bool is_one_slice) {
  const Id creation = owned(H5Dget_create_plist(dataset.get()));
  const H5D_layout_t kind = H5Pget_layout(creation.get());
  Shape shape = shape_of(dataset.get());
  if ((kind != H5D_CHUNKED && kind != H5D_CONTIGUOUS) || shape.empty() || element_count(shape) == 0 ||
      H5Pget_external_count(creation.get()) != 0 ||
      H5Tequal(owned(H5Dget_type(dataset.get())).get(), type) <= 0)
    return nullptr;
  if (is_one_slice) shape.insert(shape.begin(), 1);
  Layout layout{input_file_of(dataset.get()), H5Tget_size(type), std::move(shape)};
  layout.strides = byte_strides(layout.shape, layout.element);
  if (kind == H5D_CONTIGUOUS) {
    layout.offset = H5Dget_offset(dataset.get());
    if (H5Dget_storage_size(dataset.get()) < element_count({element_count(layout.shape), layout.element}) ||
        layout.offset == HADDR_UNDEF)
      return nullptr;
  } else if (!layout.describe_chunks(creation.get(), is_one_slice)) {
    return nullptr;
  }
  return std::unique_ptr<StoredDataset>(
      new StoredDataset(std::move(dataset), std::make_shared<Layout>(std::move(layout)), is_one_slice));
}

bool StoredDataset::locate(Range slices, Fetch& fetch) {
  const Layout& all = *layout_;
  if (slices.end() > all.shape[0]) return false;
  if (all.chunk.empty()) {
    fetch.add_stored(all.file,
                     {all.offset + slices.first * all.slice_bytes(), slices.count * all.slice_bytes()});
    return true;
  }
  for (std::uint64_t slice = slices.first; slice < slices.end();) {
    const std::uint64_t first = slice - slice % all.chunk[0];
    if (!find_row(first)) return false;
    const std::uint64_t end = std::min(slices.end(), first + all.chunk[0]);
    add_from_row({slice, end - slice}, fetch);
    slice = end;
  }
  return true;
}

bool StoredDataset::locate_chunk(std::uint64_t slice, std::size_t most, Fetch& fetch) {
  if (!has_bslz4_slices() || slice >= layout_->shape[0]) return false;
  Shape corner(layout_->shape.size());
  corner[0] = slice;
  const std::optional<ChunkPlace> place = find(corner, most);
  if (!place || place->skipped_filters != 0) return false;
  fetch.add_stored(layout_->file, place->bytes);
  fetch.end_with([layout = layout_, length = place->bytes.count](std::byte* chunk, const ScratchPool&) {
    check_bslz4({chunk, length}, layout->element, layout->slice_bytes());
  });
  return true;
}

bool StoredDataset::has_bslz4_slices() const {
  const Layout& all = *layout_;
  return all.filters.is_only_bslz4() && all.chunk[0] == 1 && all.has_whole_slices();
}

std::optional<ChunkPlace> StoredDataset::find(const Shape& corner, std::size_t most) const {
  const std::vector<hsize_t> own(corner.begin() + (is_one_slice_ ? 1 : 0), corner.end());
  return find_chunk(dataset_.get(), own, most);
}

bool StoredDataset::find_row(std::uint64_t first) {
  if (!row_.empty() && row_.front()->first_slice() == first) return true;
  const Layout& all = *layout_;
  row_.clear();
  std::vector<std::shared_ptr<Chunk>> row;
  Shape corner(all.shape.size());
  corner[0] = first;
  for (std::size_t axis = 1; axis > 0;) {
    const std::optional<ChunkPlace> place = find(corner, 2 * all.chunk_bytes() + kKiB);
    if (!place || (all.filters.is_empty() && place->bytes.count != all.chunk_bytes())) return false;
    row.push_back(std::make_shared<Chunk>(layout_, corner, *place));
    for (axis = corner.size() - 1; axis > 0 && (corner[axis] += all.chunk[axis]) >= all.shape[axis]; --axis)
      corner[axis] = 0;
  }
  row_ = std::move(row);
  return true;
}

void StoredDataset::add_from_row(Range slices, Fetch& fetch) const {
  const Layout& all = *layout_;
  const std::size_t bytes = slices.count * all.slice_bytes();
  if (all.filters.is_empty() && all.has_whole_slices()) {
    const Chunk& only = *row_.front();
    return fetch.add_stored(
        all.file, {only.stored().first + (slices.first - only.first_slice()) * all.slice_bytes(), bytes});
  }
  std::vector<Fetch::Work> works;
  works.reserve(row_.size());
  for (const std::shared_ptr<Chunk>& chunk : row_)
    works.emplace_back(
        [chunk, slices](std::byte* to, const ScratchPool& scratch) { chunk->give(slices, to, scratch); });
  fetch.add(all.file, bytes, std::move(works));
}

}  // namespace framewire::hdf5
