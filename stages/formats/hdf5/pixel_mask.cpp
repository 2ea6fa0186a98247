#include "stages/formats/hdf5/pixel_mask.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "pipeline/base/core/limits.h"
#include "stages/formats/hdf5/objects.h"
#include "stages/formats/hdf5/reader.h"

namespace framewire::hdf5 {
namespace {

/// The higher ones only remark on a pixel, such as that its value is interpolated.
constexpr std::uint64_t kUnusableBits = 0xFFFF;

struct MaskLayout {
  /// A frame's, or those of its last axes.
  std::uint64_t pixels = 0;
  /// How many masks to take.
  std::uint64_t count = 1;
};

std::optional<MaskLayout> fit_mask(Shape mask, const ArrayFacts& frames) {
  const Shape frame = frames.usual_frame();
  while (mask.size() > 1 && mask.front() == 1) mask.erase(mask.begin());
  if (mask.empty()) return std::nullopt;
  const auto shared = static_cast<std::size_t>(
      std::ranges::mismatch(mask | std::views::reverse, frame | std::views::reverse).in1 - mask.rbegin());
  if (shared == mask.size()) return MaskLayout{element_count(mask)};
  // A stopped series has fewer frames than masks.
  if (shared == 0 || shared + 1 != mask.size() || mask.front() < frames.shape.front() ||
      frame == frames.shape)
    return std::nullopt;
  return MaskLayout{element_count({mask.begin() + 1, mask.end()}), frames.shape.front()};
}

template <class T>
bool is_unusable(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    return value != 0;
  } else {
    return (static_cast<std::make_unsigned_t<T>>(value) & kUnusableBits) != 0;
  }
}

/// A piece at a time, as the stored masks may be as large as the frames.
template <class T>
void fold_masks(ArrayReader& stored, std::uint64_t count, PixelMask& mask) {
  std::vector<T> piece(std::min(mask.size(), kMiB));
  for (std::uint64_t index = 0; index < count; ++index) {
    for (std::size_t at = 0; at < mask.size(); at += piece.size()) {
      const auto values = std::span(piece).first(std::min(piece.size(), mask.size() - at));
      stored.read((index * mask.size() + at) * sizeof(T), std::as_writable_bytes(values));
      for (std::size_t i = 0; i < values.size(); ++i) mask[at + i] |= is_unusable(values[i]) ? 1 : 0;
    }
  }
}

}  // namespace

void add_pixel_mask(hid_t file, const std::string& name, const ArrayFacts& frames, PixelMask& mask) {
  if (!is_dataset(find_object(file, name))) return;
  const auto stored = read_dataset(owned(H5Iget_file_id(file)), name, true);
  if (!stored->shortfall.empty()) throw InputError(fmt::format("lacks some of '{}'", name));
  const auto layout = fit_mask(stored->shape, frames);
  if (!layout || layout->pixels > kMaxFrameBytes || traits_of(stored->dtype).complex) {
    throw InputError(fmt::format("has {} values in '{}', and frames of {}", to_string(stored->shape), name,
                                 to_string(frames.usual_frame())));
  }
  PixelMask own(layout->pixels);
  visit_component(stored->dtype, [&]<class T>(T) { fold_masks<T>(*stored, layout->count, own); });
  if (own.size() > mask.size()) std::swap(own, mask);
  for (std::size_t first = 0; !own.empty() && first < mask.size(); first += own.size()) {
    for (std::size_t i = 0; i < own.size(); ++i) mask[first + i] |= own[i];
  }
}

}  // namespace framewire::hdf5
