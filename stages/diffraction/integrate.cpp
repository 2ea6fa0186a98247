#include <fmt/core.h>

#include "stages/compute/transforms.h"
#include "stages/diffraction/build_matrix.h"

namespace framewire::diffraction {
namespace {

constexpr std::int64_t kMostProfileCells = 1 << 22;

/// A step's pixels that are never data.
struct FixedMask {
  FixedMask(const StepConfig& config, const FrameFormat& input) : of_all_planes(mask_of_step(config, input)) {
    const PixelMask streams = find_mask(config.attributes, input);
    if (streams.empty()) return;
    const std::size_t pixels = input.rows() * input.columns();
    of_all_planes.resize(pixels);
    for (std::size_t i = 0; i < pixels; ++i) {
      std::size_t planes = 0;
      for (std::size_t at = i; at < streams.size(); at += pixels) planes += streams[at];
      if (planes * pixels == streams.size()) of_all_planes[i] = 1;
      differs_by_plane |= planes > 0 && of_all_planes[i] == 0;
    }
  }

  /// The matrix leaves these out, so no launch need look for them.
  PixelMask of_all_planes;
  bool differs_by_plane = false;
};

class Integrate final : public DiffractionStep {
 public:
  std::string name() const override { return "integrate"; }
  std::string summary() const override {
    return "Azimuthal integration, as pyFAI's: f32 [bins], or [sectors, bins], for each plane. "
           "integrate.sigma has "
           "its Poisson errors.";
  }

  std::vector<Key> keys() const override {
    return {poni_key(),
            {"bins", kinds::integer(1, kMostProfileCells), "Along the radius.", "1000"},
            {"unit",
             kinds::named<RadialUnit>({{"q_nm^-1", RadialUnit::q_per_nm},
                                       {"q_A^-1", RadialUnit::q_per_angstrom},
                                       {"2th_deg", RadialUnit::two_theta_deg}}),
             "In which the bins are equal.", "q_nm^-1"},
            {"range", kinds::interval(), "In that unit. By default, that of the unmasked pixels."},
            {"split", kinds::one_of({"bbox", "none"}),
             "Shares a pixel among the bins that it spans, or gives it to that of its centre.", "bbox"},
            {"sectors", kinds::integer(1, kMostProfileCells),
             "Divides the azimuths of the unmasked pixels into so many."},
            mask_key(),
            {"solid_angle", kinds::boolean(), "Corrects for each pixel's solid angle.", "true"},
            {"polarization", kinds::number(-1, 1),
             "Corrects for it: 1 is horizontal, -1 vertical and 0 none. By default there is no correction."}};
  }

  void check(const StepConfig& config) const override {
    const Options& keys = config.options;
    if (keys.find<Interval>("range").value_or(Interval{}).low < 0)
      throw KeyError("range", "begins below 0, where no pixel can be; begin at 0");
    if (keys.get<std::int64_t>("bins") * keys.find<std::int64_t>("sectors").value_or(1) > kMostProfileCells)
      throw KeyError("sectors",
                     fmt::format("times 'bins' is over the limit of {}; lower one", kMostProfileCells));
  }

  Binding bind(const StepGroup& steps, const FrameFormat& input) const override {
    const StepConfig& config = *steps.front();
    check_frames(config, input);
    FrameFormat profile{{input.shape.begin(), input.shape.end() - 2}, DType::f32};
    if (const auto sectors = config.options.find<std::int64_t>("sectors")) profile.shape.push_back(*sectors);
    profile.shape.push_back(config.options.get<std::int64_t>("bins"));
    profile.validate();
    return {.output = profile,
            .outputs = {{"sigma", profile}},
            .scratch_bytes = profile.elements() * sizeof(CellSums<double>),
            .constant_bytes = estimate_matrix_bytes(Binning(config, input, {})),
            .reentrant = true};
  }

  void change_attributes(const StepConfig& config, const FrameFormat& input,
                         TextMap& attributes) const override {
    const Binning binning(config, input, FixedMask(config, input).of_all_planes);
    Axis::set(attributes, Axis::Of::columns, binning.radial_axis());
    Axis::set(attributes, Axis::Of::rows, binning.sector_axis());
    Geometry::erase(attributes);
  }

  void change_invalid(const StepConfig& /*config*/, const FrameFormat& /*output*/,
                      TextMap& attributes) const override {
    replace_invalid(attributes, {});
  }

  std::unique_ptr<Transform> make(const StepGroup& steps, const FrameFormat& input,
                                  Device& device) const override {
    const StepConfig& config = *steps.front();
    compare_wavelengths(config, input);
    const FixedMask mask(config, input);
    BuiltMatrix built =
        build_matrix(Binning(config, input, mask.of_all_planes), input, mask.of_all_planes, device);
    TextMap attributes = config.attributes;
    if (!mask.differs_by_plane) attributes.erase(kInvalidMaskAttribute);
    return std::make_unique<FunctionTransform>(
        [shared = built.matrix, validity = StreamValidity(attributes, input, device)](const Launch& launch) {
          BinMatrix matrix = shared;
          matrix.image.data = launch.input.at<std::byte>(launch.frame.place);
          matrix.image.validity = validity.in_frame(launch.frame.missing_bands);
          if (launch.stream == nullptr) return integrate_on_cpu(matrix, launch);
          if constexpr (FRAMEWIRE_WITH_CUDA != 0) integrate_on_gpu(matrix, launch);
        },
        std::move(built.buffers));
  }
};

}  // namespace
}  // namespace framewire::diffraction

namespace framewire {

void add_integrate(Registry& registry) { registry.add(std::make_unique<diffraction::Integrate>()); }

}  // namespace framewire
