#include "stages/sources/roce/landing.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <array>

#include "pipeline/base/core/run_control.h"

namespace framewire::roce {
namespace {

/// UC drops a notice that finds no receive, so these are for a thread that is held up.
constexpr std::size_t kReceivesForWrites = 4096;
constexpr std::size_t kMostReceives = 32768;

rdma::BareQueuePair::Peer peer_from(const Options& options) {
  const auto number = [&](const char* key) {
    return static_cast<std::uint32_t>(options.find<std::int64_t>(key).value_or(0));
  };
  return {options.get<std::string>("peer"), number("peer_qpn"), number("psn"), number("mtu")};
}

}  // namespace

Landing::Landing(const StepConfig& config, const Layout& layout, const StepContext& context, Memory frames)
    : config_(config),
      layout_(layout),
      context_(context),
      frames_(frames),
      peer_(peer_from(config.options)),
      sequence_(layout),
      queue_pair_(config.options.get<std::string>("address"), layout.reliable,
                  layout.by_send ? std::min(kMostReceives, layout.slots * layout.messages_per_frame())
                                 : kReceivesForWrites) {}

bool Landing::connect() {
  if (!queue_pair_.connect(peer_)) return false;
  register_ring();
  return true;
}

void Landing::register_ring() {
  const LinkOptions options{.role = LinkRole::receiver,
                            .gpudirect = config_.options.get<GpuDirect>("gpudirect")};
  const auto report = [this](Fallback fallback) {
    fallback.step = config_.name;
    context_.control.add_fallback(fallback);
  };
  const auto attach = [&](Memory memory) {
    ring_ = {};
    ring_ = context_.device.allocate_ring(layout_.stride, layout_.slots, memory);
    registration_.emplace(queue_pair_.get(), ring_, options, LinkSetup{context_.device, {}, report},
                          rdma::RingRegistration::Addressing::from_zero);
  };
  if (frames_ != Memory::gpu) return attach(Memory::host);
  if (options.gpudirect == GpuDirect::off) return attach(Memory::pinned);
  try {
    attach(Memory::gpu);
  } catch (const NoDirectPath& error) {
    if (options.gpudirect == GpuDirect::require)
      throw RunError(
          fmt::format("'gpudirect: require' cannot be met: {}. Remedy: {}", error.what(), error.remedy));
    report({"", "data_path", error.wanted, "staged", error.what(), error.remedy});
    attach(Memory::pinned);
  }
}

std::map<std::string, std::uint64_t> Landing::target() const {
  std::map<std::string, std::uint64_t> target{{"qpn", queue_pair_.get()->qp_num},
                                              {"psn", peer_.psn},
                                              {"mtu", queue_pair_.mtu()},
                                              {"slots", layout_.slots},
                                              {"frame_bytes", layout_.frame_bytes}};
  if (layout_.by_send) return target;
  target.insert(
      {{"rkey", registration_->region().rkey}, {"base", registration_->base()}, {"stride", layout_.stride}});
  return target;
}

std::uint64_t Landing::most_posted() const {
  if (layout_.by_send) return (released_ + layout_.slots) * layout_.messages_per_frame();
  // A write with an immediate that finds no receive is refused until it does, and all that follows it too. So
  // an RC sender stays half a ring away.
  return layout_.reliable ? released_ + layout_.slots / 2 : UINT64_MAX;
}

ibv_sge Landing::place_of_message(std::uint64_t number) const {
  const std::size_t offset = number % layout_.messages_per_frame() * layout_.message_bytes;
  const std::size_t slot = number / layout_.messages_per_frame() % layout_.slots;
  return {registration_->base() + slot * layout_.stride + offset,
          static_cast<std::uint32_t>(std::min(layout_.message_bytes, layout_.used_bytes() - offset)),
          registration_->region().lkey};
}

void Landing::post_receives() {
  if (!error_.empty()) return;
  for (const std::uint64_t most = std::min(most_posted(), completed_ + queue_pair_.depth()); posted_ < most;
       ++posted_)
    queue_pair_.post_receive(layout_.by_send ? place_of_message(posted_) : ibv_sge{});
}

void Landing::collect(std::vector<Notice>& notices) {
  const std::size_t before = notices.size();
  std::array<ibv_wc, 64> room;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  try {
    for (std::size_t taken = room.size(); taken == room.size() && error_.empty();) {
      const auto completions = queue_pair_.poll(room);
      taken = completions.size();
      for (const ibv_wc& completion : completions) {
        if (const auto notice = take(completion)) notices.push_back(*notice);
      }
    }
  } catch (const RunError& error) {
    error_ = error.what();
  }
  post_receives();
  if (notices.size() > before) make_visible();
}

std::optional<Notice> Landing::take(const ibv_wc& completion) {
  if (completion.status == IBV_WC_LOC_LEN_ERR)
    throw RunError(
        "a SEND is longer than its place; make 'shape', 'trailer' and 'message_bytes' agree with the sender");
  if (completion.status != IBV_WC_SUCCESS) {
    const std::string fault = queue_pair_.fault();
    throw RunError(
        fmt::format("the queue pair has failed: {}. Check that the sender has this stream's key, base and "
                    "stride, and the same 'mode' and 'mtu'",
                    fault.empty() ? ibv_wc_status_str(completion.status) : fault));
  }
  if ((completion.opcode == IBV_WC_RECV) != layout_.by_send)
    throw RunError(fmt::format("the sender does not keep to the mode; set 'mode: {}'",
                               layout_.by_send ? "write" : "send"));
  if (layout_.by_send) return take_message(completion);
  ++completed_;
  return sequence_.next(ntohl(completion.imm_data));
}

std::optional<Notice> Landing::take_message(const ibv_wc& completion) {
  if (layout_.count_bits && (completion.wc_flags & IBV_WC_WITH_IMM) == 0)
    throw RunError("a SEND has no immediate to take its count from; set 'immediate: none'");
  const std::uint32_t immediate = ntohl(completion.imm_data);
  const std::size_t messages = layout_.messages_per_frame();
  const std::size_t place = completed_ % messages;
  const std::uint32_t expected = place_of_message(completed_++).length;
  const auto count = bits_of(immediate, layout_.count_bits);
  if (place == 0) count_of_frame_ = count;
  if (messages > 1 && completion.byte_len != expected) {
    throw RunError(
        fmt::format("a SEND has {} bytes in place of {}, so where frames begin is lost; make 'shape' and "
                    "'message_bytes' agree with the sender",
                    completion.byte_len, expected));
  }
  if (count != count_of_frame_)
    throw RunError(
        "the SENDs of one frame have different counts; if the immediate is no frame's count, set 'immediate: "
        "none'");
  if (place + 1 < messages) return std::nullopt;
  Notice notice = sequence_.next(immediate);
  notice.is_short = completion.byte_len != expected;
  return notice;
}

}  // namespace framewire::roce
