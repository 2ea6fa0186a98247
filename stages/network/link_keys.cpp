#include "stages/network/link_keys.h"

#include "pipeline/link/rdma/limits.h"
#include "pipeline/link/tcp/tcp_connect.h"
#include "pipeline/step/kinds.h"

namespace framewire {
namespace {

constexpr double kDay = 24 * 3600;

ValueKind address_kind() {
  const std::string description = "an address: rdma://host:port, tcp://host:port, shm://name or host:port";
  return {description, [description](const Node& node) {
            return std::any(Address::parse(kinds::scalar_of(node, description)));
          }};
}

}  // namespace

std::vector<Key> with_link_keys(std::vector<Key> own) {
  using enum GpuDirect;
  own.insert(own.begin(), {{"listen", address_kind(), "Waits here for the peer."},
                           {"connect", address_kind(), "Dials the peer, until it answers."}});
  own.insert(
      own.end(),
      {{"timeout", kinds::number(0.01, kDay), "Seconds of silence before the peer counts as lost.", "5"},
       {"connect_timeout", kinds::number(0, 1000 * kDay), "Seconds to wait for a peer.", "30"},
       {"gpudirect", kinds::named<GpuDirect>({{"auto", automatic}, {"require", require}, {"off", off}}),
        "Whether the link reaches GPU memory itself: where that works; by RDMA or else fail; or never.",
        "auto"},
       {"tos", kinds::integer(0, UINT8_MAX),
        "The IP type-of-service byte, which selects a fabric's lossless class."},
       {"connections", kinds::or_auto(kinds::integer(1, kMaxTcpConnections)),
        "TCP connections for frames. The end that connects decides; auto leaves it to the other.", "auto"}});
  return own;
}

LinkOptions link_options_of(const StepConfig& config, LinkRole role) {
  const Options& keys = config.options;
  const auto listen = keys.find<Address>("listen");
  const auto connect = keys.find<Address>("connect");
  if (listen && connect) throw KeyError("connect", "'listen' is given too; keep one of the two");
  if (!listen && !connect)
    throw InputError("needs 'listen' or 'connect', such as 'connect: tcp://127.0.0.1:7471'");
  LinkOptions options;
  options.address = keys.get<Address>(listen ? "listen" : "connect");
  options.listen = listen.has_value();
  options.role = role;
  options.timeout = from_seconds(keys.get<double>("timeout"));
  options.connect_timeout = from_seconds(keys.get<double>("connect_timeout"));
  options.gpudirect = keys.get<GpuDirect>("gpudirect");
  if (const auto tos = keys.find<std::int64_t>("tos")) options.tos = static_cast<std::uint8_t>(*tos);
  options.connections = static_cast<std::uint16_t>(keys.find<std::int64_t>("connections").value_or(0));
  const Scheme scheme = options.address.scheme;
  if (options.gpudirect == GpuDirect::require && (scheme == Scheme::tcp || scheme == Scheme::shm)) {
    throw KeyError("gpudirect", "'require' needs RDMA; use an rdma:// address, or 'auto'");
  }
  return options;
}

std::optional<RingLimit> registration_limit(const LinkOptions& options, const RingRequest& request) {
  const Scheme scheme = options.address.scheme;
  if (scheme != Scheme::rdma && (scheme != Scheme::automatic || !rdma::devices_present()))
    return std::nullopt;
  const bool direct =
      request.memory == Memory::gpu && request.gpu != nullptr && options.gpudirect != GpuDirect::off;
  const auto room = direct ? rdma::registrable_gpu_bytes(*request.gpu) : rdma::registrable_host_bytes();
  if (!room) return std::nullopt;
  return RingLimit{*room, direct ? "the GPU's BAR1" : "the locked-memory limit (ulimit -l)"};
}

Staging staging_of(const LinkOptions& options) {
  if (options.gpudirect == GpuDirect::require) return Staging::never;
  if (options.address.scheme == Scheme::shm && options.role == LinkRole::receiver) return Staging::never;
  const bool certain = options.address.scheme == Scheme::tcp || options.gpudirect == GpuDirect::off;
  return certain ? Staging::always : Staging::as_fallback;
}

void check_gpudirect_memory(const StepConfig& config, const LinkOptions& options, const Ring& ring) {
  if (options.gpudirect != GpuDirect::require || ring.memory() == Memory::gpu) return;
  Problems problems;
  problems.add(config.options.location("gpudirect"),
               config.name +
                   ": 'gpudirect' is 'require', but its frames are in host memory; give the source "
                   "'memory: gpu', or use 'auto'");
  problems.raise();
}

}  // namespace framewire
