#include "stages/diffraction/build_matrix.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <numeric>

#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/parallel.h"
#include "pipeline/base/core/text.h"
#include "stages/compute/transforms.h"

namespace framewire::diffraction {
namespace {

constexpr std::size_t kMostMatrixBytes = 4 * kGiB;

std::size_t matrix_bytes(const Binning& binning, std::size_t bundles) {
  const std::size_t bytes =
      bundles * (sizeof(Bundle) + sizeof(BundlePlaces) + (binning.splits() ? 2 : 1) * sizeof(BundleFactors));
  if (bytes > kMostMatrixBytes) {
    throw InputError(
        fmt::format("its bins are so much finer than its pixels that their weights take over {}; lower "
                    "'bins' or 'sectors', "
                    "or widen 'range'",
                    human_bytes(kMostMatrixBytes)));
  }
  return bytes;
}

/// The bundles of a row of tiles.
class MatrixStrip {
 public:
  MatrixStrip() = default;
  /// `all_bundles` counts those of every strip, so that the limit holds while they are made.
  MatrixStrip(const Binning& binning, const PixelMask& mask, std::uint64_t top,
              std::atomic<std::size_t>& all_bundles) {
    const Geometry& frame = binning.geometry();
    std::vector<SharedPixel> pixels;
    for (std::uint64_t left = 0; left < frame.columns; left += kTileColumns) {
      share_tile(binning, mask, {top, std::min<std::uint64_t>(kTileRows, frame.rows - top)},
                 {left, std::min<std::uint64_t>(kTileColumns, frame.columns - left)}, pixels);
      first_bundles.push_back(bundles.size());
      if (!pixels.empty()) add_tile(binning, pixels, all_bundles);
    }
  }

  std::vector<std::uint32_t> first_bundles;
  std::vector<Bundle> bundles;
  std::vector<BundlePlaces> places;
  std::vector<BundleFactors> weights;
  std::vector<BundleFactors> norms;

 private:
  struct SharedPixel {
    BinShares sectors;
    BinShares rings;
    float norm = 0;
    std::uint16_t place = 0;

    template <class Visit>
    void for_each_cell(const Binning& binning, Visit visit) const {
      for (std::uint64_t sector = sectors.bins.first; sector < sectors.bins.end(); ++sector) {
        for (std::uint64_t ring = rings.bins.first; ring < rings.bins.end(); ++ring)
          visit(binning.cell_of(sector, ring), sectors.of(sector) * rings.of(ring));
      }
    }
  };

  static void share_tile(const Binning& binning, const PixelMask& mask, Range rows, Range columns,
                         std::vector<SharedPixel>& pixels) {
    const auto polar_at = [&](std::uint64_t down, std::uint64_t across, double shift) {
      return binning.polar_at(static_cast<double>(rows.first + down) + shift,
                              static_cast<double>(columns.first + across) + shift);
    };
    const std::uint64_t pitch = columns.count + 1;
    std::vector<Polar> corners(binning.splits() ? (rows.count + 1) * pitch : 0);
    for (std::size_t i = 0; i < corners.size(); ++i) corners[i] = polar_at(i / pitch, i % pitch, -0.5);
    pixels.clear();
    for (std::uint64_t down = 0; down < rows.count; ++down) {
      for (std::uint64_t across = 0; across < columns.count; ++across) {
        const std::uint64_t row = rows.first + down;
        const std::uint64_t column = columns.first + across;
        if (!mask.empty() && mask[row * binning.geometry().columns + column] != 0) continue;
        PixelBox box{polar_at(down, across, 0)};
        if (const std::size_t at = down * pitch + across; binning.splits())
          box = Binning::box_around(
              box.centre, {corners[at], corners[at + 1], corners[at + pitch], corners[at + pitch + 1]});
        const SharedPixel pixel{binning.sectors_of(box), binning.rings_of(box),
                                static_cast<float>(binning.norm_of(row, column)),
                                static_cast<std::uint16_t>(down * kTilePitch + across)};
        if (pixel.sectors.bins.count > 0 && pixel.rings.bins.count > 0) pixels.push_back(pixel);
      }
    }
  }

  /// A counting sort by cell.
  void add_tile(const Binning& binning, const std::vector<SharedPixel>& pixels,
                std::atomic<std::size_t>& all_bundles) {
    std::uint32_t lowest = binning.cells();
    std::uint32_t highest = 0;
    std::size_t entries = 0;
    for (const SharedPixel& pixel : pixels) {
      lowest = std::min(lowest, binning.cell_of(pixel.sectors.bins.first, pixel.rings.bins.first));
      highest = std::max(highest, binning.cell_of(pixel.sectors.bins.end() - 1, pixel.rings.bins.end() - 1));
      entries += pixel.sectors.bins.count * pixel.rings.bins.count;
    }
    matrix_bytes(binning, entries / kBundleEntries);
    // First how many entries each cell has, and then where its next one goes.
    std::vector<std::uint32_t> next(highest - lowest + 1);
    for (const SharedPixel& pixel : pixels)
      pixel.for_each_cell(binning, [&](std::uint32_t cell, float) { ++next[cell - lowest]; });
    const auto bundles_for = [](std::uint32_t count) {
      return std::size_t{packets_for(count, kBundleEntries)};
    };
    matrix_bytes(binning, all_bundles += std::transform_reduce(next.begin(), next.end(), std::size_t{0},
                                                               std::plus(), bundles_for));
    for (std::uint32_t cell = lowest; cell <= highest; ++cell) {
      const std::size_t count =
          bundles_for(std::exchange(next[cell - lowest], bundles.size() * kBundleEntries));
      bundles.resize(bundles.size() + count, {cell, kBundleEntries, 0});
    }
    BundlePlaces spare{};
    std::ranges::fill(spare.at, kTileSpare);
    places.resize(bundles.size(), spare);
    weights.resize(binning.splits() ? bundles.size() : 0);
    norms.resize(bundles.size());
    for (const SharedPixel& pixel : pixels)
      pixel.for_each_cell(
          binning, [&](std::uint32_t cell, float weight) { put(next[cell - lowest]++, pixel, weight); });
  }

  void put(std::uint32_t entry, const SharedPixel& pixel, float weight) {
    const std::uint32_t bundle = entry / kBundleEntries;
    const std::uint32_t within = entry % kBundleEntries;
    --bundles[bundle].spare_entries;
    bundles[bundle].norm += weight * pixel.norm;
    places[bundle].at[within] = pixel.place;
    norms[bundle].at[within] = weight * pixel.norm;
    if (!weights.empty()) weights[bundle].at[within] = weight;
  }
};

/// One list of each strip, end to end on the device. The strips' own are freed.
template <class T>
const T* upload_joined(std::vector<MatrixStrip>& strips, std::vector<T> MatrixStrip::* list, Device& device,
                       std::vector<Buffer>& buffers) {
  std::size_t count = 0;
  for (const MatrixStrip& strip : strips) count += (strip.*list).size();
  if (count == 0) return nullptr;
  T* const joined = buffers.emplace_back(allocate_on(device, count * sizeof(T))).template as<T>();
  const auto stream = device.make_stream();
  T* end = joined;
  for (MatrixStrip& strip : strips) {
    const std::vector<T> part = std::move(strip.*list);
    if (part.empty()) continue;
    stream->copy(end, part.data(), part.size() * sizeof(T));
    stream->synchronize();
    end += part.size();
  }
  return joined;
}

}  // namespace

std::size_t estimate_matrix_bytes(const Binning& binning) {
  constexpr std::uint64_t kSide = 61;
  const Geometry& frame = binning.geometry();
  double sampled = 0;
  for (std::uint64_t i = 0; i < kSide * kSide; ++i) {
    const PixelBox box = binning.box_of(i / kSide * frame.rows / kSide, i % kSide * frame.columns / kSide);
    // One at the beam is in every sector, and stands for no others.
    if (box.reach.chi < 1)
      sampled += static_cast<double>(binning.rings_of(box).bins.count * binning.sectors_of(box).bins.count);
  }
  const double entries = sampled / (kSide * kSide) * static_cast<double>(frame.rows * frame.columns);
  // Each cell of each tile ends in a bundle that is partly spare.
  const double spare = std::min<double>(entries, binning.cells()) + entries / kBundleEntries / 20;
  return matrix_bytes(binning, static_cast<std::size_t>(entries / kBundleEntries + spare));
}

BuiltMatrix build_matrix(const Binning& binning, const FrameFormat& input, const PixelMask& mask,
                         Device& device) {
  std::vector<MatrixStrip> strips(packets_for(input.rows(), kTileRows));
  std::atomic<std::size_t> all_bundles = 0;
  parallel_for(strips.size(),
               [&](std::size_t strip) { strips[strip] = {binning, mask, strip * kTileRows, all_bundles}; });
  std::uint32_t earlier = 0;
  for (MatrixStrip& strip : strips) {
    for (std::uint32_t& first : strip.first_bundles) first += earlier;
    earlier += strip.bundles.size();
  }
  strips.back().first_bundles.push_back(earlier);
  BuiltMatrix built{{Image::of(input), binning.cells()}};
  built.matrix.first_bundles = upload_joined(strips, &MatrixStrip::first_bundles, device, built.buffers);
  built.matrix.bundles = upload_joined(strips, &MatrixStrip::bundles, device, built.buffers);
  built.matrix.places = upload_joined(strips, &MatrixStrip::places, device, built.buffers);
  built.matrix.weights = upload_joined(strips, &MatrixStrip::weights, device, built.buffers);
  built.matrix.norms = upload_joined(strips, &MatrixStrip::norms, device, built.buffers);
  return built;
}

}  // namespace framewire::diffraction
