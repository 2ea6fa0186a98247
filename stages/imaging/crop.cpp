#include "stages/imaging/crop.h"

#include "framewire/transform.h"
#include "stages/attribute_names.h"
#include "stages/compute/transforms.h"
#include "stages/diffraction/geometry.h"
#include "stages/imaging/region.h"
#include "stages/radar/noise.h"

namespace framewire::imaging {
namespace {

PixelMask crop_mask(const PixelMask& mask, const FrameFormat& input, const Region& region) {
  PixelMask kept;
  for (std::size_t plane = 0; plane < mask.size(); plane += input.rows() * input.columns()) {
    for (std::size_t row = region.rows.first; row < region.rows.end(); ++row) {
      const std::uint8_t* first = &mask[plane + row * input.columns() + region.columns.first];
      kept.insert(kept.end(), first, first + region.columns.count);
    }
  }
  return kept;
}

class Crop final : public TransformType {
 public:
  std::string name() const override { return "crop"; }
  std::string summary() const override { return "Keeps a rectangle of each plane."; }
  std::vector<Key> keys() const override { return Region::keys(); }

  void check(const StepConfig& config) const override {
    if (!config.options.given("rows") && !config.options.given("columns"))
      throw InputError("would keep the whole frame; give 'rows', 'columns' or both");
  }

  Binding bind(const StepGroup& steps, const FrameFormat& input) const override {
    const Region region = Region::from(steps.front()->options, input);
    FrameFormat output = input;
    output.shape.back() = region.columns.count;
    if (output.shape.size() > 1) output.shape[output.shape.size() - 2] = region.rows.count;
    return {.output = output, .obeys_doorbell = true, .reentrant = true};
  }

  void change_invalid(const StepConfig& config, const FrameFormat& /*output*/,
                      TextMap& attributes) const override {
    const Region region = Region::from(config.options, config.input);
    store_mask(attributes, crop_mask(find_mask(attributes, config.input), config.input, region));
    std::vector<BandRows> bands = find_band_rows(attributes);
    const auto moved = [&](std::uint64_t row) {
      return std::clamp(row, region.rows.first, region.rows.end()) - region.rows.first;
    };
    for (BandRows& band : bands)
      band.rows = {moved(band.rows.first), moved(band.rows.end()) - moved(band.rows.first)};
    store_band_rows(attributes, bands);
  }

  void change_attributes(const StepConfig& config, const FrameFormat& input,
                         TextMap& attributes) const override {
    const Region region = Region::from(config.options, input);
    Geometry::resample(attributes, input, region.rows, region.columns, 1);
    radar::note_cropped(attributes, region.rows, region.columns);
    Axis::resample(attributes, Axis::Of::rows, static_cast<double>(region.rows.first), 1);
    if (region.columns.first > 0 && !Axis::find(attributes, Axis::Of::columns)) {
      set_number(attributes, kFirstColumnAttribute,
                 number_in(attributes, kFirstColumnAttribute).value_or(0) +
                     static_cast<double>(region.columns.first));
    }
    Axis::resample(attributes, Axis::Of::columns, static_cast<double>(region.columns.first), 1);
  }

  std::unique_ptr<Transform> make(const StepGroup& steps, const FrameFormat& input,
                                  Device& /*device*/) const override {
    const Region region = Region::from(steps.front()->options, input);
    const auto bytes = [&](std::size_t elements) {
      return static_cast<std::uint32_t>(elements * size_of(input.dtype));
    };
    const std::uint32_t output_bytes = bytes(input.planes() * region.rows.count * region.columns.count);
    return make_packet_map(
        CropWork{.packets = packets_for(output_bytes, sizeof(CropWork::Bytes)),
                 .input_bytes = bytes(input.elements()),
                 .output_bytes = output_bytes,
                 .plane_bytes = bytes(input.rows() * input.columns()),
                 .row_bytes = bytes(input.columns()),
                 .corner = bytes(region.rows.first * input.columns() + region.columns.first),
                 .kept_rows = static_cast<std::uint32_t>(region.rows.count),
                 .kept_row_bytes = bytes(region.columns.count)});
  }
};

}  // namespace
}  // namespace framewire::imaging

namespace framewire {

void add_crop(Registry& registry) { registry.add(std::make_unique<imaging::Crop>()); }

}  // namespace framewire
