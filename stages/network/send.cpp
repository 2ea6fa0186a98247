#include <algorithm>

#include "framewire/keys.h"
#include "pipeline/transport/endpoint/sender.h"
#include "stages/codecs/bitshuffle.h"
#include "stages/codecs/codec_steps.h"
#include "stages/fields_key.h"
#include "stages/network/link_keys.h"

namespace framewire {
namespace {

using protocol::OnFull;

class Send final : public SinkType {
 public:
  std::string name() const override { return "send"; }
  std::string summary() const override {
    return "Sends frames or tables to another node's receive, from host or GPU memory.";
  }

  std::vector<Key> keys() const override {
    return with_link_keys(
        LinkRole::sender,
        {{"window", kinds::or_auto(kinds::integer(1, kMaxSlots)),
          "How many frames may await acknowledgement; auto is as many as the ring holds.", "auto"},
         {"on_full",
          kinds::named<OnFull>({{"block", OnFull::block},
                                {"drop_oldest", OnFull::drop_oldest},
                                {"drop_newest", OnFull::drop_newest}}),
          "When frames come faster than they are taken: holds the source up, or drops one that has not been "
          "sent.",
          "block"},
         {"checksum", kinds::or_auto(kinds::boolean()),
          "Has the receiver verify each frame where it lands, and ask again if it differs. auto does if the "
          "receiver can, except over shm://.",
          "auto"},
         {"compression", codec_kind(), "bslz4 is bitshuffle with LZ4. By default, frames go as they are."},
         more_fields_key(),
         {"band", kinds::integer(0, kMaxPeers - 1),
          "For a receiver with several senders: which band of rows this is, from 0 at the top."},
         {"first_row", kinds::integer(0, INT32_MAX),
          "Where that band begins in the whole frame. By default the bands are of equal height."}});
  }

  void check(const StepConfig& config) const override { options_of(config); }

  SinkNeeds needs(const StepConfig& config) const override {
    SinkNeeds needs{true, false,
                    config.options.find<std::int64_t>("window").has_value() ? options_of(config).window : 0};
    needs.takes_tables = needs.packs_tables = !config.options.given("band");
    needs.codec = config.options.find<Codec>("compression");
    needs.awaits_peer = config.options.get<OnFull>("on_full") == OnFull::block;
    // Frames that go as they are may have to be decoded for a receiver, in host memory, which 'require'
    // forbids.
    if (config.options.given("band") ||
        links_of(config, LinkRole::sender).front().gpudirect == GpuDirect::require)
      needs.codec = needs.codec.value_or(Codec::none);
    for (const LinkOptions& link : links_of(config, LinkRole::sender)) {
      needs.shareable |= link.address.scheme == Scheme::shm;
      needs.staging = std::max(needs.staging, staging_of(link));
    }
    return needs;
  }

  std::optional<RingLimit> ring_limit(const StepConfig& config, const RingRequest& request) const override {
    return registration_limit(links_of(config, LinkRole::sender), request);
  }

  std::unique_ptr<Sink> make(const StepConfig& config, const StreamInfo& stream, const Ring& ring,
                             const StepContext& context) const override {
    SenderOptions options = options_of(config);
    const EndpointContext node = prepare_link(config, context, options.link);
    options.frames_under_way = context.lanes;
    if (!config.options.given("compression")) {
      options.decode = [element = size_of(stream.format.dtype)](auto chunk, std::span<std::byte> array) {
        check_bslz4(chunk, element, array.size());
        decode_bslz4(chunk, element, array);
      };
    }
    check_gpudirect_memory(config, options.link, ring);
    return std::make_unique<Sink>(make_sender(config.name, options, stream, ring, node));
  }

 private:
  static SenderOptions options_of(const StepConfig& config) {
    const Options& keys = config.options;
    const std::vector<LinkOptions> links = links_of(config, LinkRole::sender);
    SenderOptions options{links.front(),
                          {},
                          static_cast<std::uint32_t>(keys.find<std::int64_t>("window").value_or(kMaxSlots)),
                          keys.get<OnFull>("on_full"),
                          keys.find<bool>("checksum")};
    for (const LinkOptions& link : links) options.addresses.push_back(link.address);
    const auto band = keys.find<std::int64_t>("band");
    const auto first_row = keys.find<std::int64_t>("first_row");
    if (first_row && !band) throw KeyError("first_row", "says where a band begins; give 'band' too");
    if (!band) return options;
    if (keys.find<Codec>("compression") == Codec::bslz4)
      throw KeyError("compression",
                     "a band is written into its frame's rows, so it cannot be compressed; leave this out");
    const bool has_shm = std::ranges::count(options.addresses, Scheme::shm, &Address::scheme) > 0;
    if (options.link.listen || (has_shm && links.size() > 1))
      throw KeyError("band", "a band goes to one receiver, which listens; give 'connect' only its addresses");
    if (first_row == 0 && *band != 0) throw KeyError("first_row", "the band that begins at row 0 is band 0");
    options.band = {static_cast<std::uint16_t>(*band), static_cast<std::uint32_t>(first_row.value_or(0))};
    return options;
  }
};

}  // namespace

void add_send(Registry& registry) { registry.add(std::make_unique<Send>()); }

}  // namespace framewire
