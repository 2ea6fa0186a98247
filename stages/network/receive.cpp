#include <fmt/core.h>

#include "framewire/keys.h"
#include "pipeline/transport/endpoint/receiver.h"
#include "stages/network/link_keys.h"
#include "stages/sources/invalid_key.h"
#include "stages/sources/local_source.h"
#include "stages/sources/radar_key.h"

namespace framewire {
namespace {

class Receive final : public SourceType {
 public:
  std::string name() const override { return "receive"; }
  std::string summary() const override {
    return "Takes frames from another node's send, into a ring in host or GPU memory.";
  }

  std::vector<Key> keys() const override {
    return with_link_keys(
        LinkRole::receiver,
        {{"slots", kinds::or_auto(kinds::integer(1, kMaxSlots)),
          "How many frames the ring holds; auto suits their size, and what an RDMA device can register.",
          "auto"},
         {"memory", memory_kind(Placement::with_steps),
          "Where the ring is; auto is the GPU if the node uses one.", "auto"},
         {"shape", kinds::shape(), "Refuses frames of any other shape."},
         {"dtype", kinds::dtype(), "Refuses frames of any other element type."},
         {"checksum", kinds::or_auto(kinds::boolean()),
          "true refuses a sender that has no checksums; auto verifies them if it has.", "auto"},
         {"senders", kinds::integer(1, kMaxPeers),
          "Puts each frame together from so many senders, each with a band of its rows.", "1"},
         {"deadline", kinds::number(0.001, 3600),
          "With several senders: seconds that a frame waits for a band.", "1"},
         {"on_incomplete", kinds::one_of({"fill", "drop"}),
          "A frame that lacks a band then is filled in and flagged, or dropped.", "fill"},
         {"fill", kinds::or_word(kinds::number(), "nan", std::numeric_limits<double>::quiet_NaN()),
          "What the rows of a missing band become.", "0"},
         radar_key(),
         invalid_key()});
  }

  Supply supply(const StepConfig& /*config*/) const override { return Supply::from_a_peer; }

  TextMap attributes(const StepConfig& config) const override {
    TextMap attributes = radar_attributes(config.options);
    attributes.merge(invalid_attributes(config.options));
    return attributes;
  }

  void finish_attributes(TextMap& merged, const TextMap& received) const override {
    follow_radar_key(merged, received);
  }

  void check(const StepConfig& config) const override {
    if (senders_of(config) > 1 && !options_of(config).listen)
      throw KeyError("senders",
                     "several senders connect to one receiver; give it 'listen' in place of 'connect'");
    if (options_of(config).gpudirect == GpuDirect::require &&
        config.options.get<Placement>("memory") == Placement::host) {
      throw KeyError("gpudirect", "'require' needs GPU memory, and 'memory' is host; change one of the two");
    }
  }

  void check_format(const StepConfig& config, const FrameFormat& format) const override {
    const FrameFormat wanted{config.options.find<Shape>("shape").value_or(format.shape),
                             config.options.find<DType>("dtype").value_or(format.dtype)};
    const bool is_open = !config.options.given("shape") && !config.options.given("dtype");
    if (is_open || wanted == format.with(Codec::none)) return;
    throw KeyError(wanted.shape != format.shape ? "shape" : "dtype",
                   fmt::format("takes frames of {}, and the sender's are {}; change the key, or the sender",
                               to_string(wanted), to_string(format)));
  }

  std::optional<FrameFormat> format(const StepConfig& config) const override {
    const auto shape = config.options.find<Shape>("shape");
    const auto dtype = config.options.find<DType>("dtype");
    if (!shape || !dtype) return std::nullopt;
    FrameFormat format{*shape, *dtype};
    blaming_key("shape", [&] { format.validate(); });
    return format;
  }

  Placement placement(const StepConfig& config) const override {
    return options_of(config).gpudirect == GpuDirect::require ? Placement::gpu
                                                              : config.options.get<Placement>("memory");
  }

  std::uint32_t slots(const StepConfig& config, const RingRequest& request) const override {
    if (const auto given = config.options.find<std::int64_t>("slots"))
      return static_cast<std::uint32_t>(*given);
    RingRequest limited = request;
    const std::vector<LinkOptions> paths = links_of(config, LinkRole::receiver);
    std::vector<LinkOptions> links;
    for (std::size_t i = 0; i < senders_of(config); ++i)
      links.insert(links.end(), paths.begin(), paths.end());
    if (auto limit = registration_limit(links, request)) limited.limits.push_back(std::move(*limit));
    return limited.within_limits(std::max(request.usual_slots, request.held_slots), config.name);
  }

  Staging staging(const StepConfig& config) const override {
    return staging_of(std::ranges::max(links_of(config, LinkRole::receiver), {}, staging_of));
  }

  std::unique_ptr<Source> make(const StepConfig& config, const StepContext& context) const override {
    const Options& keys = config.options;
    ReceiverOptions options{options_of(config), std::nullopt, keys.get<double>("fill"),
                            keys.find<bool>("checksum")};
    const EndpointContext node = prepare_link(config, context, options.link);
    options.link.takes_compressed = senders_of(config) == 1;
    options.link.takes_tables = senders_of(config) == 1 && placement(config) != Placement::gpu;
    if (senders_of(config) > 1) {
      options.bands = {senders_of(config), keys.find<Shape>("shape"),
                       from_seconds(keys.get<double>("deadline")),
                       keys.get<std::string>("on_incomplete") == "drop"};
    }
    return std::make_unique<Source>(make_receiver(config.name, options, node));
  }

 private:
  static LinkOptions options_of(const StepConfig& config) {
    const std::vector<LinkOptions> links = links_of(config, LinkRole::receiver);
    LinkOptions options = links.front();
    for (const LinkOptions& link : std::span(links).subspan(1))
      options.more_addresses.push_back(link.address);
    return options;
  }
  static std::size_t senders_of(const StepConfig& config) {
    return static_cast<std::size_t>(config.options.get<std::int64_t>("senders"));
  }
};

}  // namespace

void add_receive(Registry& registry) { registry.add(std::make_unique<Receive>()); }

}  // namespace framewire
