#include "stages/detectors/dectris/frame_maker.h"

#include <fmt/core.h>

#include <algorithm>

#include "framewire/error.h"
#include "stages/codecs/bitshuffle.h"

namespace framewire::dectris {
namespace {

const Pixels& channel_like(const Pixels& plane, const Image& image) {
  const auto found =
      std::ranges::find_if(image.channels, [&](const Pixels& one) { return one.is_like(plane); });
  if (found == image.channels.end())
    throw InputError("its image has another shape, type or channel than the series'");
  return *found;
}

}  // namespace

FrameMaker::FrameMaker(std::vector<Pixels> planes, bool checks_blocks)
    : planes_(std::move(planes)), checks_blocks_(checks_blocks) {
  const Pixels& first = planes_.front();
  format_ = {{first.rows, first.columns}, first.dtype};
  // The channels' chunks cannot be joined into one, as a block would have to span two of them.
  if (planes_.size() > 1) format_.shape.insert(format_.shape.begin(), planes_.size());
  if (planes_.size() == 1 && first.is_chunk()) format_.codec = Codec::bslz4;
  for (Pixels& plane : planes_) {
    plane.bytes = {};
    if (plane.rows != first.rows || plane.columns != first.columns || plane.dtype != first.dtype)
      throw InputError("the series' channels differ in shape or type; choose one with 'channel'");
  }
  format_.validate();
}

std::size_t FrameMaker::fill(const Image& image, std::byte* slot) {
  if (format_.is_compressed()) return fill_compressed(channel_like(planes_.front(), image), slot);
  for (const Pixels& plane : planes_) {
    channel_like(plane, image).decode(slot);
    slot += plane.plain_bytes();
  }
  return format_.bytes();
}

std::size_t FrameMaker::fill_compressed(const Pixels& pixels, std::byte* slot) {
  const std::size_t element_bytes = size_of(pixels.dtype);
  if (pixels.is_chunk() && pixels.bytes.size() <= format_.bytes()) {
    // A damaged block would else fail the stream where it is decoded, or be recorded unread.
    copy_bslz4(pixels.bytes, element_bytes, pixels.plain_bytes(), checks_blocks_, slot);
    return pixels.bytes.size();
  }
  plain_.resize(pixels.plain_bytes());
  pixels.decode(plain_.data());
  return Bslz4Encoder(element_bytes).encode(plain_, slot);
}

}  // namespace framewire::dectris
