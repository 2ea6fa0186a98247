#include "apps/sample_jobs/diffraction_job.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "apps/sample_jobs/reference_profiles.h"
#include "pipeline/base/core/error.h"
#include "stages/formats/csv_rows.h"
#include "stages/formats/frame_file.h"

namespace framewire {
namespace {

constexpr double kProfileTolerance = 1e-4;
/// In pixels. A centroid is of the strong pixels alone, which need not be all nine, and has their noise.
constexpr double kSpotTolerance = 0.3;

/// To the farthest corner, and rounded up, so that no pixel is outside the bins.
double q_beyond_all(const DiffractionScene::Settings& scene) {
  double highest = 0;
  for (const double row : {-1.0, static_cast<double>(scene.geometry.rows)}) {
    for (const double column : {-1.0, static_cast<double>(scene.geometry.columns)})
      highest = std::max(highest, reference_q(scene, row, column));
  }
  return std::ceil(highest);
}

struct FoundSpot {
  double row;
  double column;
};

/// Reads the table of `spots` frame by frame, and checks each row's resolution.
class FoundSpots {
 public:
  FoundSpots(const std::filesystem::path& path, const DiffractionScene::Settings& scene)
      : scene_(scene),
        rows_(path, {"frame", "row", "column", "d_angstrom"}, 4, false, "run it again"),
        has_row_(rows_.next()) {}

  bool has_more() const { return has_row_; }

  /// In the order of their rows.
  std::vector<FoundSpot> take(std::uint64_t frame) {
    std::vector<FoundSpot> spots;
    for (; has_row_ && rows_.number(0, DType::u64).bits() == frame; has_row_ = rows_.next()) {
      const FoundSpot& spot = spots.emplace_back(cell(1), cell(2));
      const double d = 20 * std::numbers::pi / reference_q(scene_, spot.row, spot.column);
      if (std::abs(cell(3) - d) <= 1e-6 * d) continue;
      throw RunError(fmt::format("a spot of frame {} is at {} Å, and not at {}", frame, cell(3), d));
    }
    std::ranges::sort(spots, {}, &FoundSpot::row);
    return spots;
  }

 private:
  double cell(std::size_t column) const { return rows_.number(column, DType::f64).as<double>(); }

  const DiffractionScene::Settings& scene_;
  CsvRows rows_;
  bool has_row_;
};

/// Infinite if none is within the tolerance along the rows.
double distance_to_nearest(const std::vector<FoundSpot>& found, const DiffractionScene::Spot& drawn) {
  double nearest = HUGE_VAL;
  for (auto spot = std::ranges::lower_bound(found, drawn.row - kSpotTolerance, {}, &FoundSpot::row);
       spot != found.end() && spot->row <= drawn.row + kSpotTolerance; ++spot)
    nearest = std::min(nearest, std::hypot(spot->row - drawn.row, spot->column - drawn.column));
  return nearest;
}

FrameFile open_results(const std::filesystem::path& path, std::uint64_t frames, const FrameFormat& format) {
  FrameFile file(FrameFileSpec{.path = path});
  if (file.frames() == frames && file.format() == format) return file;
  throw RunError(fmt::format("{} has {} frames of {}, and not {} of {}", path.filename().string(),
                             file.frames(), to_string(file.format()), frames, to_string(format)));
}

}  // namespace

DiffractionJob::DiffractionJob(DiffractionScene scene, const Settings& settings)
    : scene_(std::move(scene)),
      settings_(settings),
      bins_(std::min<std::size_t>(1000, scene_.settings().geometry.columns / 2)),
      highest_q_(q_beyond_all(scene_.settings())) {
  std::vector<Image> images(settings.distinct);
  for (std::uint64_t frame = 0; Image & image : images) image = draw(frame++);
  profiles_ = reference_profiles(scene_.settings(), images,
                                 {bins_, highest_q_, settings.splits_pixels, settings.solid_angle});
}

std::string DiffractionJob::steps(const std::string& source) const {
  return fmt::format(
      "  - {{type: integrate, bins: {}, range: [0, {}], split: {}, solid_angle: {}}}\n"
      "  - {{type: write, name: profiles, path: profiles.npy}}\n"
      "  - {{type: spots, from: {}, path: spots.csv}}\n"
      "  - {{type: veto, field: spots.count, at_least: {}}}\n",
      bins_, highest_q_, settings_.splits_pixels ? "bbox" : "none", settings_.solid_angle, source,
      (scene_.settings().spots + 1) / 2);
}

DiffractionJob::Findings DiffractionJob::verify(const std::filesystem::path& folder,
                                                const std::filesystem::path& recording,
                                                std::uint64_t frames) const {
  Findings findings{.profile_error = verify_profiles(folder / "profiles.npy", frames)};
  verify_spots(folder / "spots.csv", frames, findings);
  verify_recording(recording, findings.hits);
  return findings;
}

DiffractionJob::Image DiffractionJob::draw(std::uint64_t frame) const {
  const Geometry& geometry = scene_.settings().geometry;
  Image image(geometry.rows * geometry.columns);
  scene_.draw(frame % settings_.distinct, DType::u16, reinterpret_cast<std::byte*>(image.data()));
  return image;
}

double DiffractionJob::verify_profiles(const std::filesystem::path& path, std::uint64_t frames) const {
  FrameFile file = open_results(path, frames, {{bins_}, DType::f32});
  std::vector<float> found(bins_);
  double worst = 0;
  for (std::uint64_t frame = 0; frame < frames; ++frame) {
    file.read(frame, reinterpret_cast<std::byte*>(found.data()));
    const std::vector<double>& right = profiles_[frame % settings_.distinct];
    for (std::size_t bin = 0; bin < bins_; ++bin) {
      const double error = std::abs(found[bin] - right[bin]) / std::max(right[bin], scene_.settings().mean);
      if (!(error <= kProfileTolerance)) {
        throw RunError(fmt::format("bin {} of frame {}'s profile is {}, where the reference gives {}", bin,
                                   frame, found[bin], right[bin]));
      }
      worst = std::max(worst, error);
    }
  }
  return worst;
}

void DiffractionJob::verify_spots(const std::filesystem::path& path, std::uint64_t frames,
                                  Findings& findings) const {
  const Geometry& geometry = scene_.settings().geometry;
  // Noise passes the threshold in far fewer places than these.
  const std::size_t most_strays = 2 + geometry.rows * geometry.columns / 1'000'000;
  std::vector<std::vector<DiffractionScene::Spot>> drawn(settings_.distinct);
  for (std::uint64_t image = 0; auto& spots : drawn) spots = scene_.spots_in(image++);
  FoundSpots table(path, scene_.settings());
  for (std::uint64_t frame = 0; frame < frames; ++frame) {
    const std::vector<FoundSpot> found = table.take(frame);
    const auto& spots = drawn[frame % settings_.distinct];
    for (const DiffractionScene::Spot& spot : spots) {
      const double error = distance_to_nearest(found, spot);
      if (error > kSpotTolerance) {
        throw RunError(fmt::format("frame {} lacks the spot at row {:.1f}, column {:.1f}", frame, spot.row,
                                   spot.column));
      }
      findings.spot_error = std::max(findings.spot_error, error);
    }
    if (found.size() > spots.size() + most_strays)
      throw RunError(
          fmt::format("frame {} has {} spots, and {} were found", frame, spots.size(), found.size()));
    findings.stray_spots += found.size() - spots.size();
    findings.hits += spots.empty() ? 0 : 1;
  }
  if (table.has_more()) throw RunError(fmt::format("the spots are not those of {} frames in order", frames));
}

void DiffractionJob::verify_recording(const std::filesystem::path& path, std::uint64_t hits) const {
  constexpr std::uint64_t kAtEachEnd = 8;
  const Geometry& geometry = scene_.settings().geometry;
  FrameFile file = open_results(path, hits, {{geometry.rows, geometry.columns}, DType::u16});
  Image found(file.format().elements());
  for (std::uint64_t hit = 0; hit < hits; ++hit) {
    if (hit >= kAtEachEnd && hit + kAtEachEnd < hits) continue;
    file.read(hit, reinterpret_cast<std::byte*>(found.data()));
    if (found != draw(hit * scene_.settings().hit_every))
      throw RunError(fmt::format("hit {} of the recording has wrong pixels", hit));
  }
}

}  // namespace framewire
