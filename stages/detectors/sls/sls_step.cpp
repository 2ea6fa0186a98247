#include "framewire/invalid_pixels.h"
#include "stages/detectors/sls/jungfrau_protocol.h"
#include "stages/diffraction/experiment.h"
#include "stages/diffraction/placing.h"
#include "stages/packets/packet_step.h"
#include "stages/sources/geometry_key.h"

namespace framewire::sls {
namespace {

/// As many rows are read on each side of the middle, in whole packets.
constexpr std::int64_t kRowStep = 2 * kRowsPerPacket;
constexpr double kPixelSizeM = 75e-6;

class SlsStep final : public packets::PacketSourceType {
 public:
  std::string name() const override { return "sls"; }
  std::string summary() const override {
    return "The raw words of a JUNGFRAU, from its UDP packets or a capture of them.";
  }

  std::vector<Key> keys() const override {
    std::vector<Key> keys = with_packet_keys(
        {{"detector", kinds::one_of({"jungfrau"}), "The kind of detector.", "jungfrau"},
         {"modules", kinds::integer(1, packets::kMaxSenders / 2),
          "How many modules, each with one port or two. Each is a band of 512 rows.", "1"},
         {"read_rows", kinds::integer(kRowStep, kModuleRows),
          "The detector's readnrows. It sends only so many rows of a module, and the rest are filled in.",
          "512"}},
        std::to_string(kBadWord));
    std::erase_if(keys, [](const Key& key) { return key.name == "radar"; });
    std::ranges::find(keys, "invalid", &Key::name)->help = "The pixels that are not data. auto is 65535.";
    return keys;
  }

  void check(const StepConfig& config) const override {
    PacketSourceType::check(config);
    if (config.options.get<std::int64_t>("read_rows") % kRowStep != 0)
      throw KeyError("read_rows", "must be a multiple of 8, as the detector's readnrows is");
  }

  TextMap attributes(const StepConfig& config) const override {
    TextMap own{{kDetectorDescriptionAttribute, "JUNGFRAU"}};
    InvalidRule{.equal = kBadWord}.store(own);
    TextMap attributes = given_attributes(config);
    attributes.merge(own);
    const FrameFormat frames = *format(config);
    Placing{.pixel_height_m = kPixelSizeM, .pixel_width_m = kPixelSizeM}.apply_to(attributes, frames);
    follow_geometry_key(attributes, config.options, frames);
    return attributes;
  }

 protected:
  std::unique_ptr<packets::Protocol> make_protocol(const StepConfig& config) const override {
    const auto count = [&](const char* key) {
      return static_cast<std::size_t>(config.options.get<std::int64_t>(key));
    };
    return std::make_unique<JungfrauProtocol>(
        JungfrauProtocol::Settings{config.name, count("modules"), count("read_rows"), port_names(config)});
  }

  std::vector<Field> header_fields() const override { return JungfrauProtocol::fields(); }
};

}  // namespace
}  // namespace framewire::sls

namespace framewire {

void add_sls(Registry& registry) { registry.add(std::make_unique<sls::SlsStep>()); }

}  // namespace framewire
