#include "pipeline/endpoint/sender.h"
#include "pipeline/step/kinds.h"
#include "stages/builtin_steps.h"
#include "stages/network/link_keys.h"

namespace framewire {
namespace {

class Send final : public SinkType {
 public:
  std::string name() const override { return "send"; }
  std::string summary() const override {
    return "Sends frames to another node's receive, from host or GPU memory.";
  }

  std::vector<Key> keys() const override {
    return with_link_keys(
        {{"window", kinds::or_auto(kinds::integer(1, kMaxSlots)),
          "How many frames may await acknowledgement; auto is as many as the ring holds.", "auto"}});
  }

  void check(const StepConfig& config) const override { link_options_of(config, LinkRole::sender); }

  SinkNeeds needs(const StepConfig& config) const override {
    const LinkOptions options = link_options_of(config, LinkRole::sender);
    return {true, options.address.scheme == Scheme::shm, window_of(config).value_or(0), staging_of(options)};
  }

  std::optional<RingLimit> ring_limit(const StepConfig& config, const RingRequest& request) const override {
    return registration_limit(link_options_of(config, LinkRole::sender), request);
  }

  std::unique_ptr<Sink> make(const StepConfig& config, const StreamInfo& stream, const Ring& ring,
                             const StepContext& context) const override {
    const LinkOptions options = link_options_of(config, LinkRole::sender);
    check_gpudirect_memory(config, options, ring);
    return connect_sender(config.name, options, window_of(config).value_or(kMaxSlots), stream, ring, context);
  }

 private:
  static std::optional<std::uint32_t> window_of(const StepConfig& config) {
    return config.options.find<std::int64_t>("window");
  }
};

}  // namespace

void add_send(Registry& registry) { registry.add(std::make_unique<Send>()); }

}  // namespace framewire
