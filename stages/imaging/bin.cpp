#include <fmt/core.h>

#include <bit>
#include <span>

#include "framewire/invalid_pixels.h"
#include "framewire/keys.h"
#include "stages/diffraction/geometry.h"
#include "stages/imaging/imaging_step.h"
#include "stages/radar/noise.h"

namespace framewire::imaging {
namespace {

/// Sums of 32-bit pixels are exact in a double up to here.
constexpr std::int64_t kLargestFactor = 1024;

DType type_of_sums(DType pixel, std::uint32_t factor, bool marks) {
  const DTypeTraits& type = traits_of(pixel);
  if (type.kind == NumberKind::floating) return DType::f32;
  // No sum of several reaches the maximum, which marks invalid ones. A single pixel can.
  const std::size_t bits =
      type.component_bytes * 8 + std::bit_width(std::max(factor * factor - 1, marks ? 1U : 0U));
  const auto wide = find_dtype(type.kind, std::max<std::size_t>(2, std::bit_ceil((bits + 7) / 8)), false);
  if (!wide || type.component_bytes == 8) {
    throw InputError(fmt::format("no integer is wide enough for sums of {}; use 'mode: mean'", type.name));
  }
  return *wide;
}

class Bin final : public ImagingStep {
 public:
  std::string name() const override { return "bin"; }
  std::string summary() const override {
    return "Joins squares of pixels. Rows and columns left over at the edge are cut off.";
  }
  Position position() const override { return Position::bin; }

  std::vector<Key> keys() const override {
    return {
        {"factor", kinds::integer(1, kLargestFactor), "The side of a square.", "2"},
        {"mode", kinds::one_of({"sum", "mean"}),
         "A sum of integers is the narrowest integer that cannot overflow; anything else is f32.", "sum"}};
  }

  void extend(PassDraft& draft, const StepConfig& config) const override {
    const auto factor = static_cast<std::uint32_t>(config.options.get<std::int64_t>("factor"));
    FrameFormat& format = draft.format;
    if (factor > format.rows() || factor > format.columns()) {
      throw KeyError("factor", fmt::format("{} leaves nothing of a frame of {} rows and {} columns; lower it",
                                           factor, format.rows(), format.columns()));
    }
    const bool mean = config.options.get<std::string>("mode") == "mean";
    draft.pass.factor = factor;
    draft.pass.averages = mean;
    draft.pass.bin_scale = mean ? 1.0 / (factor * factor) : 1;
    draft.pass.stores = true;
    format.dtype = mean ? DType::f32 : type_of_sums(format.dtype, factor, may_be_invalid(config.attributes));
    for (std::uint64_t& axis : std::span(format.shape).last(std::min<std::size_t>(2, format.shape.size())))
      axis /= factor;
  }

  void change_invalid(const StepConfig& /*config*/, const FrameFormat& output,
                      TextMap& attributes) const override {
    mark_invalid(attributes, output.dtype);
  }

  void change_attributes(const StepConfig& config, const FrameFormat& input,
                         TextMap& attributes) const override {
    const auto factor = static_cast<double>(config.options.get<std::int64_t>("factor"));
    Geometry::resample(attributes, input, {0, input.rows()}, {0, input.columns()},
                       static_cast<std::uint64_t>(factor));
    radar::note_binned(attributes, input, static_cast<std::uint32_t>(factor),
                       config.options.get<std::string>("mode") == "mean");
    for (const auto which : {Axis::Of::rows, Axis::Of::columns})
      Axis::resample(attributes, which, (factor - 1) / 2, factor);
  }
};

}  // namespace
}  // namespace framewire::imaging

namespace framewire {

void add_bin(Registry& registry) { registry.add(std::make_unique<imaging::Bin>()); }

}  // namespace framewire
