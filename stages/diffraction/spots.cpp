#include <fmt/core.h>

#include "pipeline/base/core/log.h"
#include "stages/compute/transforms.h"
#include "stages/diffraction/diffraction_step.h"
#include "stages/diffraction/spot_search.h"

namespace framewire::diffraction {
namespace {

SpotSearch search_for(const Options& keys, const FrameFormat& input) {
  const auto whole = [&](const char* key) { return static_cast<std::uint32_t>(keys.get<std::int64_t>(key)); };
  // Spots do not touch, so at most every other pixel is one.
  const auto possible =
      static_cast<std::uint32_t>(input.planes() * ((input.rows() * input.columns() + 1) / 2));
  return {Image::of(input),
          {static_cast<int>(whole("radius")), keys.get<double>("sigma_background"),
           keys.get<double>("sigma_strong"), keys.get<double>("gain")},
          whole("min_pixels"),
          whole("max_pixels"),
          std::min(whole("max_spots"), possible)};
}

/// The stream's attributes, with the step's own mask added to theirs.
TextMap attributes_with_mask(const StepConfig& config, const FrameFormat& input) {
  TextMap attributes = config.attributes;
  const PixelMask own = mask_of_step(config, input);
  if (own.empty()) return attributes;
  PixelMask all = find_mask(attributes, input);
  all.resize(input.elements());
  for (std::size_t first = 0; first < all.size(); first += own.size())
    std::ranges::transform(own, std::span(all).subspan(first), &all[first], std::bit_or());
  store_mask(attributes, all);
  return attributes;
}

class SpotFinder final : public Transform {
 public:
  SpotFinder(const StepConfig& config, const FrameFormat& input, Device& device)
      : input_(input),
        search_(search_for(config.options, input)),
        validity_(attributes_with_mask(config, input), input, device) {}

  bool take_keys(const StepConfig& config) override {
    search_ = search_for(config.options, input_);
    return true;
  }

  void launch(const Launch& launch) override {
    SpotSearch search = search_;
    search.point_into(launch);
    search.image.validity = validity_.in_frame(launch.frame.missing_bands);
    if (launch.stream == nullptr) return find_spots_on_cpu(search);
    if constexpr (FRAMEWIRE_WITH_CUDA != 0) find_spots_on_gpu(search, launch.stream);
  }

 private:
  FrameFormat input_;
  SpotSearch search_;
  StreamValidity validity_;
};

/// Nothing unless it gives a spot's resolution.
std::optional<Placement> placement_with_wavelength(const StepConfig& config, const FrameFormat& input) {
  const auto placement = Placement::find(config, input);
  return placement && placement->wavelength_angstrom ? placement : std::nullopt;
}

FrameFormat spot_table(const SpotSearch& search, bool has_resolution) {
  std::vector<Column> columns{{"row"}, {"column"}, {"pixels", DType::u32}, {"sum"}, {"max"}};
  if (search.image.planes > 1) columns.insert(columns.begin(), {"plane", DType::u32});
  if (has_resolution) columns.push_back({"d_angstrom", DType::f64, "angstrom"});
  return FrameFormat::of_table(columns, search.max_spots);
}

/// Puts a frame's spots in order, and gives them their centroids.
class SpotFinisher final : public Transform {
 public:
  explicit SpotFinisher(const StepConfig& config)
      : name_(config.name),
        search_(search_for(config.options, config.input)),
        placement_(placement_with_wavelength(config, config.input)),
        table_(spot_table(search_, placement_.has_value())) {
    take_keys(config);
  }

  bool take_keys(const StepConfig& config) override {
    max_separation_ = config.options.get<double>("max_separation");
    return true;
  }

  void launch(const Launch& launch) override {
    const auto& counts = *launch.input.at<const SpotCounts>(launch.frame.place);
    TableWriter table(table_, launch.outputs[0].at<std::byte>(launch.frame.place));
    const bool is_listed = counts.spots <= search_.max_spots;
    if (!is_listed) {
      log::sparingly(
          name_ +
          ": a frame has more than 'max_spots', so they are counted and not listed; raise that, or 'gain'");
      omitted_ += counts.spots;
    }
    in_order_.assign(counts.list(), counts.list() + (is_listed ? counts.spots : 0));
    std::ranges::sort(in_order_, {}, &FoundSpot::node);
    std::uint64_t listed = 0;
    for (const FoundSpot& spot : in_order_) listed += add_row(table, spot) ? 1 : 0;
    spots_ += static_cast<double>(listed);
    launch.figures[0] = is_listed ? listed : counts.spots;
    launch.figures[1] = counts.strong_pixels;
  }

  void describe(StepReport& report) const override {
    report.summary = {{"spots", spots_}, {"omitted", omitted_}};
  }

 private:
  /// False for one whose peak is too far from its centroid, as that of two joined spots is.
  bool add_row(TableWriter& table, const FoundSpot& spot) const {
    const Image& image = search_.image;
    const double row = spot.row_moment / spot.sum;
    const double column = spot.column_moment / spot.sum;
    const std::uint32_t line = spot.peak_index() / image.columns;
    const double down = row - line % image.rows;
    const double across = column - spot.peak_index() % image.columns;
    if (!(down * down + across * across <= max_separation_ * max_separation_)) return false;
    const double resolution = placement_ ? *placement_->wavelength_angstrom / 2 /
                                               sine_of_theta(placement_->geometry.at(row, column))
                                         : 0;
    const std::array<Number, 7> cells{line / image.rows, row,      column,    spot.pixels,
                                      spot.sum,          spot.max, resolution};
    table.add_row(std::span(cells).subspan(image.planes > 1 ? 0 : 1, table_.table.size()));
    return true;
  }

  std::string name_;
  SpotSearch search_;
  std::optional<Placement> placement_;
  FrameFormat table_;
  double max_separation_ = 0;
  std::vector<FoundSpot> in_order_;
  double spots_ = 0;
  double omitted_ = 0;
};

class Spots final : public DiffractionStep {
 public:
  std::string name() const override { return "spots"; }
  std::string summary() const override {
    return "Finds Bragg spots by DIALS's dispersion threshold. The table spots.list has a row for each: row, "
           "column, "
           "pixels, sum, max, and with a geometry d_angstrom. Its figures are spots.count and "
           "spots.strong_pixels.";
  }
  bool changes_frames() const override { return false; }
  std::string table() const override { return "list"; }

  std::vector<Key> keys() const override {
    const KeyKind pixels = kinds::integer(1, 1 << 30);
    return {{"radius", kinds::integer(1, kLargestRadius),
             "The window reaches so far to each side of a pixel.", "3", false, true},
            {"sigma_background", kinds::number(0, 1e6),
             "By so much a window's variance must exceed that of counting.", "6", false, true},
            {"sigma_strong", kinds::number(0, 1e6), "And a pixel its window's mean.", "3", false, true},
            {"gain", kinds::number(1e-6, 1e9), "What one photon adds to a pixel.", "1", false, true},
            {"min_pixels", pixels, "A spot has at least so many strong pixels.", "3", false, true},
            {"max_pixels", pixels, "And at most so many.", "1000", false, true},
            {"max_separation", kinds::number(0, 1e9),
             "Its brightest is within so many pixels of its centroid.", "2", false, true},
            {"max_spots", kinds::integer(1, 1 << 22), "A frame with more has them counted, and not listed.",
             "65536"},
            mask_key(),
            poni_key()};
  }

  void check(const StepConfig& config) const override {
    if (config.options.get<std::int64_t>("max_pixels") < config.options.get<std::int64_t>("min_pixels"))
      throw KeyError("max_pixels", "is below 'min_pixels', so no spot would be kept; raise it");
  }

  Binding bind(const StepGroup& steps, const FrameFormat& input) const override {
    const StepConfig& config = *steps.front();
    check_frames(config, input);
    const SpotSearch search = search_for(config.options, input);
    if (search.words() * SpotSearch::kNodesInWord >= SpotSearch::kRoot) {
      throw InputError(
          fmt::format("frames of {} have too many short rows for it; give the source their true 'shape'",
                      to_string(input)));
    }
    return {.outputs = {{table(), spot_table(search, placement_with_wavelength(config, input).has_value())}},
            .figures = {{"count", DType::u64}, {"strong_pixels", DType::u64}},
            .result_bytes = search.result_bytes(),
            .scratch_bytes = search.scratch_bytes(),
            .reentrant = true};
  }

  std::unique_ptr<Transform> make(const StepGroup& steps, const FrameFormat& input,
                                  Device& device) const override {
    compare_wavelengths(*steps.front(), input);
    return std::make_unique<SpotFinder>(*steps.front(), input, device);
  }

  std::unique_ptr<Transform> make_finisher(const StepConfig& config) const override {
    return std::make_unique<SpotFinisher>(config);
  }
};

}  // namespace
}  // namespace framewire::diffraction

namespace framewire {

void add_spots(Registry& registry) { registry.add(std::make_unique<diffraction::Spots>()); }

}  // namespace framewire
