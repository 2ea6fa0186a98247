#include <fmt/core.h>

#include <algorithm>

#include "pipeline/base/core/error.h"
#include "stages/formats/array_io.h"
#include "stages/formats/frame_attributes.h"

namespace framewire {
namespace {

Shape after_first(const Shape& shape) { return {shape.begin() + 1, shape.end()}; }

std::string frames_text(const ArrayFacts& array) { return to_string({array.usual_frame(), array.dtype}); }

class JoinedReader final : public ArrayReader {
 public:
  JoinedReader(std::vector<ArrayPart> parts, bool regrouped) : parts_(std::move(parts)) {
    std::uint64_t total = 0;
    AttributeJoiner attributes_joiner;
    for (const ArrayPart& part : parts_) {
      const auto array = part.open();
      if (!array->shortfall.empty() && array->bytes() == 0) {
        shortfall = array->shortfall;
        break;
      }
      if (array->lacks_frames()) throw_bad_file(part.name, "holds no frames");
      if (ends_.empty()) take_facts(*array);
      check_alike(part, *array, regrouped);
      if (warning.empty()) warning = array->warning;
      granule_bytes = std::max(granule_bytes, array->granule_bytes);
      attributes_joiner.add(*this, parts_.front().name, *array, part.name);
      if (__builtin_add_overflow(total, array->bytes(), &total)) throw_bad_file(part.name, "is too large");
      ends_.push_back(total);
      shortfall = array->shortfall;
      if (!shortfall.empty()) break;
    }
    if (ends_.empty()) throw InputError(shortfall);
    shape[0] = total / size_of(dtype) / element_count(after_first(shape));
  }

  void read(std::uint64_t offset, std::span<std::byte> bytes) override {
    while (!bytes.empty()) {
      const std::uint64_t start = open_at(offset);
      const std::size_t count = std::min<std::uint64_t>(bytes.size(), ends_[open_index_] - offset);
      open_->read(offset - start, bytes.first(count));
      offset += count;
      bytes = bytes.subspan(count);
    }
  }

  bool locate(Range bytes, Fetch& fetch) override {
    for (std::uint64_t at = bytes.first; at < bytes.end();) {
      const std::uint64_t start = open_at(at);
      const std::uint64_t count = std::min(bytes.end(), ends_[open_index_]) - at;
      if (!open_->locate({at - start, count}, fetch)) return false;
      at += count;
    }
    return true;
  }

  bool locate_chunk(Range bytes, std::size_t most, Fetch& fetch) override {
    bytes.first -= open_at(bytes.first);
    return open_->locate_chunk(bytes, most, fetch);
  }

 private:
  /// Opens the part that has that byte, and returns where it begins.
  std::uint64_t open_at(std::uint64_t offset) {
    const auto index = static_cast<std::size_t>(std::ranges::upper_bound(ends_, offset) - ends_.begin());
    const std::uint64_t start = index == 0 ? 0 : ends_[index - 1];
    if (!open_ || index != open_index_) open(index, ends_[index] - start);
    return start;
  }

  void take_facts(const ArrayFacts& first) {
    static_cast<ArrayFacts&>(*this) = first;
    stated_frame = first.usual_frame();
    marks.reset();
  }

  void check_alike(const ArrayPart& part, const ArrayFacts& array, bool regrouped) const {
    const bool fits =
        array.usual_frame() == usual_frame() || (regrouped && after_first(array.shape) == after_first(shape));
    if (fits && array.dtype == dtype && array.channels == channels) return;
    throw_bad_file(part.name,
                   fmt::format("has frames of {}, and '{}' of {}; choose only those that are alike",
                               frames_text(array), parts_.front().name, frames_text(*this)));
  }

  void open(std::size_t index, std::uint64_t bytes) {
    open_.reset();
    auto array = parts_[index].open();
    // It may have grown, as a recording does.
    if (array->dtype != dtype || array->bytes() < bytes || granule_bytes % array->granule_bytes != 0)
      throw_bad_file(parts_[index].name, "has changed since the stream began; run again once it is finished");
    open_ = std::move(array);
    open_index_ = index;
  }

  std::vector<ArrayPart> parts_;
  /// Where each part ends in the whole.
  std::vector<std::uint64_t> ends_;
  std::unique_ptr<ArrayReader> open_;
  std::size_t open_index_ = 0;
};

}  // namespace

std::unique_ptr<ArrayReader> read_joined(std::vector<ArrayPart> parts, bool regrouped) {
  if (parts.size() == 1) return parts.front().open();
  return std::make_unique<JoinedReader>(std::move(parts), regrouped);
}

}  // namespace framewire
