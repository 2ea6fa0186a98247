// In Fortran order the first axis changes fastest, so each frame is spread over the whole file. One pass
// collects as many slices of that axis as a fixed amount of memory holds.
#include <algorithm>
#include <cstring>

#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/range_set.h"
#include "stages/formats/array_io.h"
#include "stages/formats/axis_order.h"

namespace framewire {
namespace {

constexpr std::size_t kBatchBytes = 32 * kMiB;
constexpr std::size_t kPassPieceBytes = 256 * kKiB;
/// Up to here it is cheaper to read what is not wanted than to make another system call.
constexpr std::size_t kWorthSkippingBytes = 8 * kKiB;

class FortranReader final : public ArrayReader {
 public:
  explicit FortranReader(std::unique_ptr<ArrayReader> reversed) : reversed_(std::move(reversed)) {
    dtype = reversed_->dtype;
    shape = Shape(reversed_->shape.rbegin(), reversed_->shape.rend());
    granule_bytes = size_of(dtype);
    slice_ = {Shape(shape.begin() + 1, shape.end()), dtype};
    FrameFormat{{slice_.elements()}, dtype}.validate();
    strides_ = strides_of(Shape(slice_.shape.rbegin(), slice_.shape.rend()));
    std::ranges::reverse(strides_);
  }

  void read(std::uint64_t offset, std::span<std::byte> bytes) override {
    const std::size_t slice_bytes = slice_.bytes();
    while (!bytes.empty()) {
      const std::uint64_t index = offset / slice_bytes;
      if (index < held_.first || index >= held_.end()) collect(index);
      const std::byte* stored = &batch_[(index - held_.first) * slice_bytes];
      const std::size_t count = std::min(bytes.size(), slice_bytes - offset % slice_bytes);
      if (count == slice_bytes) {
        gather(stored, strides_, bytes.data(), slice_.shape, dtype);
      } else {
        ordered_.resize(slice_bytes);
        if (std::exchange(ordered_index_, index) != index)
          gather(stored, strides_, ordered_.data(), slice_.shape, dtype);
        std::memcpy(bytes.data(), &ordered_[offset % slice_bytes], count);
      }
      offset += count;
      bytes = bytes.subspan(count);
    }
  }

 private:
  void collect(std::uint64_t first) {
    const std::size_t size = size_of(dtype);
    const std::size_t places = slice_.elements();
    const std::uint64_t slices = std::clamp<std::uint64_t>(kBatchBytes / slice_.bytes(), 1, shape[0] - first);
    const std::uint64_t run_bytes = shape[0] * size;
    const std::size_t step = run_bytes - slices * size > kWorthSkippingBytes
                                 ? 1
                                 : std::max<std::uint64_t>(1, kPassPieceBytes / run_bytes);
    held_ = {};
    batch_.resize(slices * slice_.bytes());
    std::vector<std::byte> piece;
    for (std::size_t place = 0; place < places; place += step) {
      const std::size_t runs = std::min(step, places - place);
      piece.resize((runs - 1) * run_bytes + slices * size);
      reversed_->read(place * run_bytes + first * size, piece);
      copy_elements(piece.data(), &batch_[place * size], {slices, size, places * size},
                    {runs, run_bytes, size}, size);
    }
    held_ = {first, slices};
  }

  std::unique_ptr<ArrayReader> reversed_;
  FrameFormat slice_;
  /// Of a slice in the batch, where its own axes are still reversed.
  Shape strides_;
  Range held_;
  std::vector<std::byte> batch_;
  /// A slice that is read in pieces.
  std::vector<std::byte> ordered_;
  std::optional<std::uint64_t> ordered_index_;
};

}  // namespace

std::unique_ptr<ArrayReader> read_fortran_order(std::unique_ptr<ArrayReader> reversed) {
  return std::make_unique<FortranReader>(std::move(reversed));
}

}  // namespace framewire
