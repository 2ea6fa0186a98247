#include "pipeline/transport/protocol/band_layout.h"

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
  if (!band.is_plain_array() || band.shape.size() < 2 || band.planes() != 1) {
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
  TextMap attributes = hello.attributes;
  settle_invalid(attributes, band);
  const auto rule = InvalidRule::either(rule_, InvalidRule::find(attributes));
  if (!rule) {
    throw InputError(
        fmt::format("band {} has the invalid pixels '{}', and others '{}'; give all the same 'invalid'",
                    hello.band, InvalidRule::find(attributes).text(), rule_.text()));
  }
  rule_ = *rule;
  whole_ = whole;
  regions_[hello.band] = region;
  attributes_[hello.band] = std::move(attributes);
}

std::vector<Range> BandLayout::expected_regions() const {
  std::vector<Range> usual;
  const std::size_t bytes = whole_.bytes() / regions_.size();
  for (const Range& region : regions_) {
    usual.push_back({usual.size() * bytes, bytes});
    if (region.count > 0 && region != usual.back()) return regions_;
  }
  return usual;
}

void BandLayout::describe_invalid(TextMap& attributes) const {
  const std::size_t element = size_of(whole_.dtype);
  const std::size_t row_bytes = whole_.columns() * element;
  const auto rows_of = [&](Range bytes) { return Range{bytes.first / row_bytes, bytes.count / row_bytes}; };
  PixelMask mask;
  const auto mask_at = [&](Range bytes) {
    mask.resize(whole_.elements());
    return &mask[bytes.first / element];
  };
  std::vector<BandRows> rows;
  RangeSet placed;
  std::uint32_t unplaced = 0;
  const std::vector<Range> regions = expected_regions();
  for (std::size_t band = 0; band < regions.size(); ++band) {
    unplaced |= regions[band].count == 0 ? 1U << band : 0;
    placed.insert(regions[band]);
    rows.push_back({rows_of(regions[band]), 1U << band});
    const PixelMask own = find_mask(attributes_[band], {{regions[band].count / element}, whole_.dtype});
    if (!own.empty()) std::ranges::copy(own, mask_at(regions[band]));
  }
  for (const Range& between : placed.missing_from({0, whole_.bytes()})) {
    if (unplaced != 0) {
      rows.push_back({rows_of(between), unplaced});
    } else {
      std::fill_n(mask_at(between), between.count / element, 1);
    }
  }
  rule_.store(attributes);
  store_mask(attributes, mask);
  store_band_rows(attributes, rows);
}

std::vector<Range> BandLayout::outside(std::uint32_t bands) const {
  RangeSet covered;
  for (std::size_t band = 0; band < regions_.size(); ++band) {
    if ((bands >> band & 1U) != 0) covered.insert(regions_[band]);
  }
  return covered.missing_from({0, whole_.bytes()});
}

}  // namespace framewire::protocol
