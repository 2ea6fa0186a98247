#include "stages/formats/hdf5_writer/growing_list.h"

#include <algorithm>

#include "pipeline/base/core/limits.h"

namespace framewire::hdf5 {

std::uint64_t GrowingList::take_up(FileHead::Extent found, std::uint64_t limit) {
  limit = std::min(limit, found.length);
  const std::uint64_t end = index_.take_up(found.root, round_up(limit, cells_per_chunk_) / cells_per_chunk_);
  count_ = std::min(limit, index_.chunks() * cells_per_chunk_);
  return end;
}

void GrowingList::append(std::span<const std::byte> cells) {
  while (!cells.empty()) {
    if (count_ % cells_per_chunk_ == 0) {
      write_pending();
      const Range chunk{file_.size(), cells_per_chunk_ * cell_bytes_};
      file_.append(std::vector<std::byte>(chunk.count));
      index_.add(chunk);
    }
    const std::size_t fitting =
        std::min<std::uint64_t>(cells.size() / cell_bytes_, cells_per_chunk_ - count_ % cells_per_chunk_);
    pending_.insert(pending_.end(), cells.begin(),
                    cells.begin() + static_cast<std::ptrdiff_t>(fitting * cell_bytes_));
    cells = cells.subspan(fitting * cell_bytes_);
    count_ += fitting;
  }
}

void GrowingList::write_pending() {
  if (pending_.empty()) return;
  const std::uint64_t filled = ((count_ - 1) % cells_per_chunk_ + 1) * cell_bytes_;
  file_.write_at(index_.last_chunk().first + filled - pending_.size(), pending_);
  pending_.clear();
}

}  // namespace framewire::hdf5
