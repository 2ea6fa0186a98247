#include "stages/network/link_keys.h"

#include <fmt/core.h>

#include <set>

#include "framewire/keys.h"
#include "pipeline/engine/step/problems.h"
#include "pipeline/transport/link/rdma/limits.h"
#include "pipeline/transport/link/socket_address.h"
#include "pipeline/transport/link/tcp/tcp_connect.h"

namespace framewire {
namespace {

constexpr double kDay = 24 * 3600;

constexpr const char* kAddress = "an address: rdma://host:port, tcp://host:port, shm://name or host:port";

template <class Item>
KeyKind parsed_list(const std::string& description) {
  return kinds::list_of<Item>(description,
                              {description,
                               [description](const Node& node) {
                                 return std::any(Item::parse(kinds::scalar_of(node, description)));
                               }},
                              /*may_be_empty=*/false);
}

KeyKind addresses_kind(bool several) {
  const std::string description = several ? "an address, or a list of them" : kAddress;
  return {description, [description, several](const Node& node) {
            if (!several) kinds::scalar_of(node, description);
            const auto addresses =
                std::any_cast<std::vector<Address>>(parsed_list<Address>(kAddress).parse(node));
            if (addresses.size() > kMaxPeers)
              throw InputError(fmt::format("takes at most {} addresses", kMaxPeers));
            std::set<std::string> seen;
            for (const Address& address : addresses) {
              if (!seen.insert(to_string(address)).second)
                throw InputError(fmt::format("{} is listed twice; remove one", to_string(address)));
            }
            return std::any(addresses);
          }};
}

KeyKind sources_kind() {
  const std::string description = "an IP address, or a list of them";
  const auto parse = [description](const Node& node) {
    const std::string text = kinds::scalar_of(node, description);
    if (!is_ip_address(text))
      throw InputError(
          fmt::format("'{}' is no IP address; write one without a port, such as 192.0.2.1", text));
    return std::any(text);
  };
  return kinds::list_of<std::string>(description, {description, parse}, /*may_be_empty=*/false);
}

/// Those of `listen` or `connect`, with their sources.
std::vector<Address> addresses_of(const Options& keys, bool listens) {
  auto addresses = keys.get<std::vector<Address>>(listens ? "listen" : "connect");
  const bool has_shm = std::ranges::count(addresses, Scheme::shm, &Address::scheme) > 0;
  if (listens && has_shm && addresses.size() > 1)
    throw KeyError("listen", "shm:// cannot be one of several paths; give it alone");
  const auto sources = keys.find<std::vector<std::string>>("source_address");
  if (!sources) return addresses;
  if (listens || has_shm)
    throw KeyError("source_address",
                   "says where rdma:// and tcp:// are dialled from; remove it from this step");
  if (sources->size() != 1 && sources->size() != addresses.size()) {
    throw KeyError("source_address",
                   fmt::format("has {} addresses, and 'connect' has {}; give one, or one for each",
                               sources->size(), addresses.size()));
  }
  for (std::size_t i = 0; i < addresses.size(); ++i) addresses[i].source = (*sources)[i % sources->size()];
  return addresses;
}

KeyKind token_kind() {
  return {kinds::path().description, [](const Node& node) {
            return std::any(
                protocol::Token::from_file(std::any_cast<std::filesystem::path>(kinds::path().parse(node))));
          }};
}

}  // namespace

KeyKind ranges_kind() { return parsed_list<AddressRange>("IP addresses or ranges, such as [10.0.0.0/24]"); }

KeyKind gpudirect_kind() {
  using enum GpuDirect;
  return kinds::named<GpuDirect>({{"auto", automatic}, {"require", require}, {"off", off}});
}

std::vector<Key> with_link_keys(LinkRole role, std::vector<Key> own) {
  const bool sends = role == LinkRole::sender;
  own.insert(
      own.begin(),
      {{"listen", addresses_kind(!sends), sends ? "Waits here for the peer." : "Waits for the peer at each."},
       {"connect", addresses_kind(sends),
        sends
            ? "Dials each, until it answers. Those that lead to one receiver carry one stream; among several "
              "receivers, every frame goes to one."
            : "Dials the peer, until it answers."}});
  own.insert(
      own.end(),
      {{"timeout", kinds::number(0.01, kDay), "Seconds of silence before the peer counts as lost.", "5"},
       {"connect_timeout", kinds::number(0, 1000 * kDay),
        "Seconds to wait for a peer, or for its return. Under serve there is no limit, unless this is given.",
        "30"},
       {"reconnect", kinds::boolean(),
        "Whether a stream outlasts its connection. If either end says no, it fails with the first.", "true"},
       {"token_file", token_kind(),
        "A file with a secret that the peer must prove to have too. It encrypts nothing."},
       {"allow", ranges_kind(),
        "With listen: who may connect. Beyond loopback it needs this or token_file; [0.0.0.0/0] is anyone."},
       {"source_address", sources_kind(),
        "With connect: which of this host's addresses to dial from, or one for each. That chooses the NIC."},
       {"gpudirect", gpudirect_kind(),
        "Whether the link reaches GPU memory itself: where that works; by RDMA or else fail; or never.",
        "auto"},
       {"tos", kinds::integer(0, UINT8_MAX),
        "The IP type-of-service byte, which selects a fabric's lossless class."},
       {"connections", kinds::or_auto(kinds::integer(1, kMaxTcpConnections)),
        "TCP connections for frames. The end that connects decides; auto leaves it to the other.", "auto"}});
  return own;
}

std::vector<LinkOptions> links_of(const StepConfig& config, LinkRole role) {
  const Options& keys = config.options;
  const auto listen = keys.find<std::vector<Address>>("listen");
  const auto connect = keys.find<std::vector<Address>>("connect");
  if (listen && connect) throw KeyError("connect", "'listen' is given too; keep one of the two");
  if (!listen && !connect)
    throw InputError("needs 'listen' or 'connect', such as 'connect: tcp://127.0.0.1:7471'");
  LinkOptions options;
  options.listen = listen.has_value();
  options.role = role;
  options.timeout = from_seconds(keys.get<double>("timeout"));
  options.connect_timeout = from_seconds(keys.get<double>("connect_timeout"));
  options.gpudirect = keys.get<GpuDirect>("gpudirect");
  if (const auto tos = keys.find<std::int64_t>("tos")) options.tos = static_cast<std::uint8_t>(*tos);
  options.connections = static_cast<std::uint16_t>(keys.find<std::int64_t>("connections").value_or(0));
  options.reconnect = keys.get<bool>("reconnect");
  if (!options.reconnect && (keys.given("band") || keys.find<std::int64_t>("senders").value_or(1) > 1))
    throw KeyError("reconnect", "the sender of a band must be able to return; remove this");
  options.token = keys.find<protocol::Token>("token_file");
  options.allow = keys.find<std::vector<AddressRange>>("allow").value_or(std::vector<AddressRange>{});
  if (!options.allow.empty() && !listen)
    throw KeyError("allow",
                   "says who may connect, and this step dials; move it to the end that has 'listen'");
  std::vector<LinkOptions> links;
  for (const Address& address : addresses_of(keys, options.listen)) {
    if (options.gpudirect == GpuDirect::require &&
        (address.scheme == Scheme::tcp || address.scheme == Scheme::shm)) {
      throw KeyError("gpudirect", "'require' needs RDMA; use an rdma:// address, or 'auto'");
    }
    links.emplace_back(options).address = address;
    if (listen && is_open_to_strangers(links.back())) {
      throw KeyError("listen",
                     fmt::format("anyone who can reach {} could {} frames; give both ends a 'token_file', or "
                                 "list the peers in 'allow', where [0.0.0.0/0] is anyone",
                                 to_string(address), role == LinkRole::sender ? "take its" : "send it"));
    }
  }
  return links;
}

EndpointContext prepare_link(const StepConfig& config, const StepContext& context, LinkOptions& options) {
  constexpr std::chrono::years kNoLimit(100);
  if (context.process.serving && !config.options.given("connect_timeout")) options.connect_timeout = kNoLimit;
  return {context.device, context.control, context.pollers, context.process};
}

std::optional<RingLimit> registration_limit(const std::vector<LinkOptions>& links,
                                            const RingRequest& request) {
  const auto registrations =
      static_cast<std::size_t>(std::ranges::count_if(links, [](const LinkOptions& link) {
        return link.address.scheme == Scheme::rdma ||
               (link.address.scheme == Scheme::automatic && rdma::devices_present());
      }));
  if (registrations == 0) return std::nullopt;
  const LinkOptions& options = links.front();
  const bool direct =
      request.memory == Memory::gpu && request.gpu != nullptr && options.gpudirect != GpuDirect::off;
  // Each link registers the ring for itself, and each registration counts.
  const auto room = direct ? rdma::registrable_gpu_bytes(*request.gpu, registrations)
                           : rdma::registrable_host_bytes(registrations);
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
