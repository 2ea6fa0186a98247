#include <algorithm>

#include "framewire/keys.h"
#include "pipeline/base/core/text.h"
#include "stages/imaging/region.h"
#include "stages/sources/camera/camera.h"
#include "stages/sources/camera/camera_source.h"
#include "stages/sources/camera/pixel_layout.h"
#include "stages/sources/local_source.h"

namespace framewire::camera {
namespace {

/// Unlike a TextMap it keeps the order, on which selectors depend. In a list, a name may come again.
KeyKind features_kind() {
  const std::string description = "a map such as {Gain: 6}, or a list of such maps";
  return {description, [description](const Node& node) {
            std::vector<Feature> features;
            for (const Node& map : node.kind == Node::Kind::list ? node.items : std::vector{node}) {
              if (map.kind != Node::Kind::map) kinds::throw_expected(description, map);
              for (std::size_t i = 0; i < map.keys.size(); ++i)
                features.push_back({map.keys[i].text, kinds::scalar_of(map.items[i], "one value")});
            }
            return std::any(std::move(features));
          }};
}

Key& key_named(std::vector<Key>& keys, const std::string& name) {
  return *std::ranges::find(keys, name, &Key::name);
}

class CameraStep final : public LocalSourceType {
 public:
  std::string name() const override { return "camera"; }
  std::string summary() const override {
    return "A GigE Vision or USB3 Vision camera, through Aravis. What no key sets stays as the camera has "
           "it.";
  }

  std::vector<Key> keys() const override {
    constexpr double kDay = 86400;
    const KeyKind span = imaging::Region::keys().front().kind;
    std::vector<Key> keys = with_shared_keys(
        {{"device", kinds::text(), "Its IP address, or its name as arv-tool-0.8 lists it.", "", true},
         {"features", features_kind(), "GenICam features, set in this order and before the other keys."},
         {"pixel_format", kinds::text(), "The camera's name for it, such as Mono8, Mono16 or Mono12p."},
         {"rows", span, "The part of the sensor that is read out."},
         {"columns", span, "The same, across."},
         {"exposure_us", kinds::number(0, 1e12), "The exposure time, in microseconds."},
         {"frames", kinds::integer(0),
          "How many frames, dropped ones too. By default it runs until stopped."},
         {"timeout", kinds::number(0.01, kDay),
          "Seconds without a frame before the camera is asked whether it is still there.", "2"},
         {"connect_timeout", kinds::number(0, 1000 * kDay),
          "Seconds to wait for the camera, or for its return. Under serve there is no limit by default.",
          "30"},
         {"reconnect", kinds::boolean(), "Whether a lost camera is waited for.", "true"}});
    key_named(keys, "rate").help = "Frames a second. It turns the camera's trigger off.";
    key_named(keys, "memory").kind =
        kinds::named<Placement>({{"auto", Placement::host}, {"host", Placement::host}});
    std::erase_if(keys, [](const Key& key) { return key.name == "radar"; });
    return keys;
  }

  Supply supply(const StepConfig& /*config*/) const override { return Supply::begins_again; }

  void check(const StepConfig& config) const override {
    LocalSourceType::check(config);
    if (trimmed(config.options.get<std::string>("device")).empty())
      throw KeyError("device", "is empty; give the camera's address or name, which arv-tool-0.8 lists");
  }

  std::optional<FrameFormat> format(const StepConfig& config) const override {
    const auto rows = config.options.find<Range>("rows");
    const auto columns = config.options.find<Range>("columns");
    const auto layout = PixelLayout::named(config.options.find<std::string>("pixel_format").value_or(""));
    if (!rows || !columns || !layout) return std::nullopt;
    return blaming_key("rows", [&] {
      // First in pixels, so that counting their bits cannot overflow.
      FrameFormat{{rows->count, columns->count}, DType::u8}.validate();
      FrameFormat format = layout->frame_of(rows->count, columns->count);
      format.validate();
      return format;
    });
  }

  std::unique_ptr<Source> make(const StepConfig& config, const StepContext& context) const override {
    require_aravis();
    return make_camera_source(config, stream_for(config, {}, config.options.find<std::int64_t>("frames")),
                              context);
  }
};

}  // namespace
}  // namespace framewire::camera

namespace framewire {

void add_camera(Registry& registry) { registry.add(std::make_unique<camera::CameraStep>()); }

}  // namespace framewire
