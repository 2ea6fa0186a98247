#include <algorithm>

#include "pipeline/base/core/limits.h"
#include "pipeline/engine/plan/planner.h"
#include "pipeline/engine/step/landing_ring.h"
#include "pipeline/transport/link/link.h"
#include "pipeline/transport/link/rdma/bare_queue_pair.h"
#include "stages/network/link_keys.h"
#include "stages/sources/local_source.h"
#include "stages/sources/roce/layout_keys.h"
#include "stages/sources/roce/roce_source.h"

namespace framewire::roce {
namespace {

constexpr double kSecondsPerDay = 86400;
constexpr std::int64_t kLargest24Bits = 0xffffff;

std::vector<Key> peer_keys() {
  return {
      {"address", kinds::text(), "The IP address of the RoCE port on this host.", "", true},
      {"peer", kinds::text(), "The sender's IP address.", "", true},
      {"peer_qpn", kinds::integer(0, kLargest24Bits), "The sender's queue pair number, which RC needs."},
      {"psn", kinds::integer(0, kLargest24Bits), "The sequence number of the sender's first packet.", "0"},
      {"mtu",
       kinds::named<std::int64_t>(
           {{"256", 256}, {"512", 512}, {"1024", 1024}, {"2048", 2048}, {"4096", 4096}}),
       "The sender's path MTU. By default, the port's."},
      {"publish", kinds::path(), "A JSON file that says where to write, for as long as the stream is ready."},
      {"shape", kinds::shape(), "A frame's shape.", "", true},
      {"dtype", kinds::dtype(), "Its elements' type.", "u16"}};
}

std::vector<Key> stream_keys() {
  return {
      {"frames", kinds::integer(0), "How many frames, dropped ones too. By default it runs until a silence."},
      {"timeout", kinds::or_word(kinds::number(0.01, 1000 * kSecondsPerDay), "never", {}),
       "Seconds without a frame after which the stream ends.", "10"},
      {"connect_timeout", kinds::number(0, 1000 * kSecondsPerDay),
       "Seconds to wait for the first frame. Under serve there is no limit by default.", "300"},
      {"gpudirect", gpudirect_kind(),
       "Whether the NIC writes straight to GPU memory; auto falls back to pinned memory.", "auto"}};
}

class RoceStep final : public LocalSourceType, public HasLandingRing {
 public:
  std::string name() const override { return "roce"; }
  std::string summary() const override {
    return "Frames from firmware that sends RoCE v2 with no connection manager, messages or credits.";
  }

  std::vector<Key> keys() const override {
    std::vector<Key> own = peer_keys();
    std::ranges::copy(layout_keys(), std::back_inserter(own));
    std::ranges::copy(stream_keys(), std::back_inserter(own));
    std::vector<Key> keys = with_shared_keys(std::move(own));
    std::erase_if(keys, [](const Key& key) { return key.name == "rate"; });
    *std::ranges::find(keys, "memory", &Key::name) = {"memory", memory_kind(Placement::with_steps),
                                                      "Where its frames are; auto is where the steps run.",
                                                      "auto"};
    *std::ranges::find(keys, "slots", &Key::name) = {
        "slots", kinds::or_auto(kinds::integer(2, kMaxSlots)),
        "How many slots the sender fills in turn. As many again hold the frames that are copied out.",
        "auto"};
    return keys;
  }

  Supply supply(const StepConfig& /*config*/) const override { return Supply::begins_again; }

  Staging staging(const StepConfig& config) const override { return staging_of(as_link(config)); }

  Size landing_ring(const StepConfig& config, std::uint32_t slots) const override {
    const Layout layout = layout_from(config.options, format_of(config).bytes(), slots);
    return {layout.slots, layout.stride};
  }

  void check(const StepConfig& config) const override {
    LocalSourceType::check(config);
    const Options& options = config.options;
    for (const char* key : {"address", "peer"})
      blaming_key(key, [&] { rdma::gid_of(options.get<std::string>(key)); });
    const auto is_ipv4 = [&](const char* key) {
      return options.get<std::string>(key).find(':') == std::string::npos;
    };
    if (is_ipv4("address") != is_ipv4("peer"))
      throw KeyError("peer", "and 'address' must both be IPv4, or both IPv6");
    if (layout_from(options, format_of(config).bytes(), 0).reliable && !options.given("peer_qpn"))
      throw KeyError("transport",
                     "RC acknowledges packets to the sender's queue pair; give its number as 'peer_qpn'");
  }

  std::vector<FileUse> files(const StepConfig& config, const StreamInfo* /*stream*/) const override {
    const auto path = config.options.find<std::filesystem::path>("publish");
    return path ? std::vector<FileUse>{{"publish", *path, FileUse::Access::replace}} : std::vector<FileUse>();
  }

  std::optional<FrameFormat> format(const StepConfig& config) const override { return format_of(config); }

  std::unique_ptr<Source> make(const StepConfig& config, const StepContext& context) const override {
    return make_roce_source(
        config, stream_for(config, format_of(config), config.options.find<std::int64_t>("frames")), context);
  }

 protected:
  std::uint32_t automatic_slots(const StepConfig& config, const RingRequest& request) const override {
    const std::uint32_t wanted = LocalSourceType::automatic_slots(config, request);
    const auto limit = registration_limit({as_link(config)}, request);
    if (!limit) return wanted;
    // Limits count in the engine's slots, and it is the landing ring's that are registered.
    RingRequest limited = request;
    limited.limits.push_back(as_limit_on(request.format, *limit, landing_ring(config, wanted).stride));
    return limited.within_limits(wanted, config.name);
  }

 private:
  /// It registers and stages its ring as an RDMA link does.
  static LinkOptions as_link(const StepConfig& config) {
    return {.address = {Scheme::rdma}, .gpudirect = config.options.get<GpuDirect>("gpudirect")};
  }

  static FrameFormat format_of(const StepConfig& config) {
    FrameFormat format{config.options.get<Shape>("shape"), config.options.get<DType>("dtype")};
    blaming_key("shape", [&] { format.validate(); });
    return format;
  }
};

}  // namespace
}  // namespace framewire::roce

namespace framewire {

void add_roce(Registry& registry) { registry.add(std::make_unique<roce::RoceStep>()); }

}  // namespace framewire
