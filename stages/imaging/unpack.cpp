#include "stages/imaging/unpack.h"

#include <fmt/core.h>

#include "framewire/keys.h"
#include "framewire/transform.h"
#include "stages/compute/transforms.h"
#include "stages/radar/noise.h"

namespace framewire::imaging {
namespace {

bool is_byte_order(Packing packing) {
  return packing == Packing::big_endian || packing == Packing::little_endian;
}

unsigned packed_bits(Packing packing) { return packing == Packing::mono10p ? 10 : 12; }

DType unpacked_type(const Options& options, DType input) {
  if (!is_byte_order(options.get<Packing>("format"))) return DType::u16;
  return options.find<DType>("dtype").value_or(size_of(input) == 1 ? DType::u16 : input);
}

class Unpack final : public TransformType {
 public:
  std::string name() const override { return "unpack"; }
  std::string summary() const override {
    return "Turns a camera's packed bytes, or another byte order, into pixels.";
  }

  std::vector<Key> keys() const override {
    return {
        {"format",
         kinds::named<Packing>({{"mono10p", Packing::mono10p},
                                {"mono12p", Packing::mono12p},
                                {"mono12packed", Packing::mono12packed},
                                {"big_endian", Packing::big_endian},
                                {"little_endian", Packing::little_endian}}),
         "How the pixels are stored. The packed formats give u16.", "", true},
        {"shape", kinds::shape(), "The unpacked frame's. By default each row of bytes is a row of pixels."},
        {"dtype", kinds::dtype(),
         "With a byte order: the pixels' type. By default the input's, or u16 for bytes."}};
  }

  void check(const StepConfig& config) const override {
    if (!is_byte_order(config.options.get<Packing>("format")) &&
        config.options.find<DType>("dtype").value_or(DType::u16) != DType::u16)
      throw KeyError("dtype", "a packed format gives u16; remove this, and add a 'convert' step");
  }

  Binding bind(const StepGroup& steps, const FrameFormat& input) const override {
    const Options& options = steps.front()->options;
    const Packing packing = options.get<Packing>("format");
    FrameFormat output{input.shape, unpacked_type(options, input.dtype)};
    const std::size_t bits = is_byte_order(packing) ? 8 * size_of(output.dtype) : packed_bits(packing);
    const std::size_t row_bytes = input.columns() * size_of(input.dtype);
    if (const auto shape = options.find<Shape>("shape")) {
      output.shape = *shape;
      blaming_key("shape", [&] { output.validate(); });
      if (const std::size_t needed = (output.elements() * bits + 7) / 8; needed != input.bytes()) {
        throw KeyError(
            "shape",
            fmt::format("{} pixels of {} bits take {} bytes, and the frames have {}; check 'format', "
                        "and cut any padding off with 'crop'",
                        to_string(*shape), bits, needed, input.bytes()));
      }
    } else if (row_bytes * 8 % bits != 0) {
      throw KeyError(
          "format",
          fmt::format("a row of {} bytes is no whole number of {}-bit pixels; give the frame's 'shape'",
                      row_bytes, bits));
    } else {
      output.shape.back() = row_bytes * 8 / bits;
    }
    return {.output = output, .obeys_doorbell = true, .reentrant = true};
  }

  void change_attributes(const StepConfig& config, const FrameFormat& /*input*/,
                         TextMap& attributes) const override {
    const Packing packing = config.options.get<Packing>("format");
    is_byte_order(packing) ? radar::forget_zero(attributes)
                           : radar::note_unpacked(attributes, packed_bits(packing));
  }

  void change_invalid(const StepConfig& config, const FrameFormat& output,
                      TextMap& attributes) const override {
    // A rule is meant for pixels, which the bytes of another type were not.
    if (output.dtype != config.input.dtype) InvalidRule::usual_for(output.dtype).store(attributes);
    if (output.elements() == config.input.elements() && output.rows() == config.input.rows()) return;
    // Whole rows of bytes that are invalid, as between bands, are rows of pixels.
    const PixelMask bytes = find_mask(attributes, config.input);
    PixelMask pixels(bytes.empty() ? 0 : output.elements());
    for (std::size_t i = 0; i < pixels.size(); ++i) pixels[i] = bytes[i * bytes.size() / pixels.size()];
    store_mask(attributes, pixels);
    std::vector<BandRows> bands = output.planes() == 1 ? find_band_rows(attributes) : std::vector<BandRows>();
    const std::size_t before = config.input.rows();
    for (BandRows& band : bands) {
      const std::uint64_t first = band.rows.first * output.rows() / before;
      band.rows = {first, (band.rows.end() * output.rows() + before - 1) / before - first};
    }
    store_band_rows(attributes, bands);
  }

  std::unique_ptr<Transform> make(const StepGroup& steps, const FrameFormat& input,
                                  Device& /*device*/) const override {
    const Packing packing = steps.front()->options.get<Packing>("format");
    const FrameFormat output = bind(steps, input).output.value();
    const std::uint32_t packets = packets_for(output.bytes(), sizeof(SwapWork::Words));
    const auto input_bytes = static_cast<std::uint32_t>(input.bytes());
    if (packing == Packing::mono10p) return make_packet_map(UnpackWork<10>{packets, input_bytes});
    if (!is_byte_order(packing))
      return make_packet_map(UnpackWork<12>{packets, input_bytes, packing == Packing::mono12packed});
    const std::size_t reversed = packing == Packing::big_endian ? traits_of(output.dtype).component_bytes : 1;
    return make_packet_map(SwapWork{packets, static_cast<std::uint32_t>(reversed)});
  }
};

}  // namespace
}  // namespace framewire::imaging

namespace framewire {

void add_unpack(Registry& registry) { registry.add(std::make_unique<imaging::Unpack>()); }

}  // namespace framewire
