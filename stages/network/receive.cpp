#include <fmt/core.h>

#include "pipeline/endpoint/receiver.h"
#include "pipeline/step/kinds.h"
#include "stages/builtin_steps.h"
#include "stages/network/link_keys.h"
#include "stages/sources/local_source.h"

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
        {{"slots", kinds::or_auto(kinds::integer(1, kMaxSlots)),
          "How many frames the ring holds; auto suits their size, and what an RDMA device can register.",
          "auto"},
         {"memory", memory_kind(Placement::with_steps),
          "Where the ring is; auto is the GPU if the node uses one.", "auto"},
         {"shape", kinds::shape(), "Refuses frames of any other shape."},
         {"dtype", kinds::dtype(), "Refuses frames of any other element type."}});
  }

  void check(const StepConfig& config) const override {
    if (options_of(config).gpudirect == GpuDirect::require &&
        config.options.get<Placement>("memory") == Placement::host) {
      throw KeyError("gpudirect", "'require' needs GPU memory, and 'memory' is host; change one of the two");
    }
  }

  void check_format(const StepConfig& config, const FrameFormat& format) const override {
    const FrameFormat wanted{config.options.find<Shape>("shape").value_or(format.shape),
                             config.options.find<DType>("dtype").value_or(format.dtype)};
    if (wanted == format) return;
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
    if (auto limit = registration_limit(options_of(config), request))
      limited.limits.push_back(std::move(*limit));
    return limited.within_limits(std::max(request.usual_slots, request.held_slots), config.name);
  }

  Staging staging(const StepConfig& config) const override { return staging_of(options_of(config)); }

  std::unique_ptr<Source> make(const StepConfig& config, const StepContext& context) const override {
    return make_receiver(config.name, options_of(config), context);
  }

 private:
  static LinkOptions options_of(const StepConfig& config) {
    return link_options_of(config, LinkRole::receiver);
  }
};

}  // namespace

void add_receive(Registry& registry) { registry.add(std::make_unique<Receive>()); }

}  // namespace framewire
