#include <algorithm>
#include <cmath>

#include "framewire/invalid_pixels.h"
#include "pipeline/base/frame/pixel_bounds.h"

namespace framewire {
namespace {

template <class Pixel>
Validity validity_by(const InvalidRule& rule) {
  using Limits = std::numeric_limits<Pixel>;
  constexpr Pixel kLeast = Limits::is_integer ? Limits::lowest() : -Limits::infinity();
  constexpr Pixel kMost = Limits::is_integer ? Limits::max() : Limits::infinity();
  std::optional<Pixel> lowest = rule.below ? lowest_from<Pixel>(*rule.below) : kLeast;
  const std::optional<Pixel> end = rule.at_least ? lowest_from<Pixel>(*rule.at_least) : std::nullopt;
  if (!lowest || end == kLeast) return {AnyPixel::of(kMost), AnyPixel::of(kLeast)};
  Pixel highest = kMost;
  if (end) highest = static_cast<Pixel>(Limits::is_integer ? *end - 1 : std::nextafter(*end, kLeast));
  // As a double, a 64-bit maximum is rounded up.
  const auto excluded =
      static_cast<Pixel>(std::clamp<long double>(rule.equal.value_or(0), Limits::lowest(), Limits::max()));
  bool excludes = rule.equal && excluded >= *lowest && excluded <= highest;
  if (Limits::is_integer && excludes && *lowest < highest && (excluded == *lowest || excluded == highest)) {
    excluded == highest ? --highest : ++*lowest;
    excludes = false;
  }
  return {AnyPixel::of(*lowest), AnyPixel::of(highest), AnyPixel::of(excluded), excludes};
}

std::size_t parts_of(DType dtype) { return traits_of(dtype).complex ? 2 : 1; }

std::size_t mask_bytes(const TextMap& attributes, const FrameFormat& format) {
  // A packet past the frame's end, and the word after it.
  constexpr std::size_t kPadding = 64;
  return attributes.contains(kInvalidMaskAttribute)
             ? Ring::stride_for(format.elements() * parts_of(format.dtype) / 8 + kPadding)
             : 0;
}

}  // namespace

std::size_t StreamValidity::bytes_for(const TextMap& attributes, const FrameFormat& format) {
  return mask_bytes(attributes, format) + find_band_rows(attributes).size() * sizeof(Validity::Span);
}

StreamValidity::StreamValidity(const TextMap& attributes, const FrameFormat& format, Device& device,
                               Memory memory)
    : validity_(visit_component(format.dtype, [&]<class Pixel>(Pixel) {
        return validity_by<Pixel>(InvalidRule::find(attributes));
      })) {
  std::vector<std::uint8_t> bytes(bytes_for(attributes, format));
  if (bytes.empty()) return;
  const std::size_t parts = parts_of(format.dtype);
  const PixelMask mask = find_mask(attributes, format);
  for (std::size_t i = 0; i < mask.size(); ++i)
    bytes[i * parts / 8] |= mask[i] * (2 * parts - 1) << i * parts % 8;
  const std::size_t first_span = mask_bytes(attributes, format);
  for (const auto& [rows, bands] : find_band_rows(attributes)) {
    const auto start_of = [&](std::size_t row) {
      return static_cast<std::uint32_t>(row * format.columns() * parts);
    };
    const Validity::Span span{start_of(rows.first), start_of(rows.end()), bands};
    std::memcpy(&bytes[first_span + validity_.span_count++ * sizeof span], &span, sizeof span);
  }
  places_ = std::make_shared<Buffer>(
      device.allocate(bytes.size(), memory == Memory::gpu ? memory : Memory::host, false));
  device.copy_now(places_->data(), bytes.data(), bytes.size());
  if (!mask.empty()) validity_.mask = places_->as<std::uint32_t>();
  validity_.spans = reinterpret_cast<const Validity::Span*>(places_->data() + first_span);
}

}  // namespace framewire
