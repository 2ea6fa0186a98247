#include "pipeline/protocol/band_layout.h"

#include <fmt/core.h>

namespace framewire::protocol {

FrameFormat BandLayout::whole_for(const FrameFormat& band) const {
  if (!whole_.shape.empty()) return whole_;
  FrameFormat whole = band;
  whole.shape[whole.shape.size() - 2] *= regions_.size();
  whole.shape = shape_.value_or(whole.shape);
  whole.validate();
  return whole;
}

void BandLayout::add(const Hello& hello) {
  const std::size_t bands = regions_.size();
  if ((hello.features & kBands) == 0) {
    throw InputError(
        fmt::format("this receiver puts frames together from {} senders; give each a 'band'", bands));
  }
  if (hello.band >= bands || (hello.bands != 0 && hello.bands != bands)) {
    throw InputError(
        fmt::format("this receiver has {} senders, whose bands are 0 to {}; change 'band' ({}) or "
                    "'senders'",
                    bands, bands - 1, hello.band));
  }
  const FrameFormat band = stream_of(hello).format;
  if (band.shape.size() < 2 || band.planes() != 1) {
    throw InputError(fmt::format("a band is one plane of rows and columns, not {}", to_string(band.shape)));
  }
  const FrameFormat whole = whole_for(band);
  const std::uint64_t first_row = hello.first_row > 0 ? hello.first_row : hello.band * band.rows();
  if (band.dtype != whole.dtype || band.columns() != whole.columns() || whole.planes() != 1 ||
      first_row + band.rows() > whole.rows()) {
    throw InputError(
        fmt::format("band {}, of {} from row {} on, does not fit frames of {}; for bands of unequal "
                    "height, give the receiver 'shape' and each sender 'first_row'",
                    hello.band, to_string(band), first_row, to_string(whole)));
  }
  const Range region{first_row * (band.bytes() / band.rows()), band.bytes()};
  for (std::size_t other = 0; other < bands; ++other) {
    const Range& taken = regions_[other];
    if (other == hello.band ? taken.count > 0 && taken != region
                            : taken.first < region.end() && region.first < taken.end()) {
      throw InputError(
          fmt::format("band {}, from row {} on, clashes with the rows that band {} has; check "
                      "'first_row' at both senders",
                      hello.band, first_row, other));
    }
  }
  whole_ = whole;
  regions_[hello.band] = region;
}

std::vector<Range> BandLayout::outside(std::uint32_t bands) const {
  RangeSet covered;
  for (std::size_t band = 0; band < regions_.size(); ++band) {
    if ((bands >> band & 1U) != 0) covered.insert(regions_[band]);
  }
  return covered.missing_from({0, whole_.bytes()});
}

}  // namespace framewire::protocol
