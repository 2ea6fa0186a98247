#include <netinet/in.h>

#include <map>

#include "apps/hardware/rdma_devices.h"
#include "apps/link_trials/bare_loops.h"
#include "apps/link_trials/devices.h"
#include "apps/link_trials/peer.h"
#include "apps/link_trials/wire.h"
#include "pipeline/transport/link/socket_address.h"
#include "pipeline/transport/link/tcp/tcp_connect.h"

namespace framewire::trials {
namespace {

constexpr double kLongestTrialSeconds = 24 * 3600;

/// Two ports of `host` that were free a moment ago, for a peer on this host.
Channels on_free_ports(Scheme scheme, const std::string& host, const Access& access) {
  Channels channels{{}, true, access.only_from({host})};
  std::vector<UniqueFd> held;
  for (std::string& address : channels.addresses) {
    LinkOptions options;
    options.address = {Scheme::tcp, "127.0.0.1", 0};
    SocketAddress bound;
    ::getsockname(held.emplace_back(bind_tcp(options)).get(), bound.get(), &bound.length);
    address =
        to_string(Address{scheme, host, ntohs(reinterpret_cast<const sockaddr_in*>(bound.get())->sin_port)});
  }
  return channels;
}

/// A peer on this host may use any transport; one on another, only the address that we were given.
std::map<Transport, Channels> offered_channels(const Address& address, const Access& access) {
  if (address.scheme != Scheme::shm) {
    const Transport named = address.scheme == Scheme::rdma ? Transport::rdma : Transport::tcp;
    return {{address.scheme == Scheme::automatic ? Transport::automatic : named,
             {link_addresses(address), true, access}}};
  }
  std::map<Transport, Channels> offered{{Transport::shm, {link_addresses(address), true, access}},
                                        {Transport::tcp, on_free_ports(Scheme::tcp, "127.0.0.1", access)}};
  if (const auto own = rdma_ip_addresses(SystemFiles()); !own.empty())
    offered[Transport::rdma] = on_free_ports(Scheme::rdma, own.front(), access);
  return offered;
}

class TrialServer {
 public:
  TrialServer(const Address& address, const Access& access, Channel channel)
      : offered_(offered_channels(address, access)), channel_(std::move(channel)) {}

  void serve() {
    try {
      welcome();
      for (auto request = channel_.receive(); !request.contains("goodbye"); request = channel_.receive())
        channel_.send(answer(request));
    } catch (const std::exception& error) {
      try {
        channel_.send({{"failure", error.what()}});
      } catch (const LinkLost&) {
        throw RunError(error.what());
      }
      throw;
    }
  }

 private:
  void welcome() {
    if (channel_.receive().value("version", 0) != kTrialsVersion)
      throw RunError("the two sides' versions differ; update the older");
    std::vector<Transport> transports;
    transports.reserve(offered_.size());
    for (const auto& [transport, channels] : offered_) transports.push_back(transport);
    channel_.send({{"hardware", describe_hardware()}, {"transports", transports}});
    channel_.allow_seconds(kGpuOpeningSeconds);
  }

  const Channels& channels_for(Transport transport) const {
    const auto found =
        offered_.find(offered_.contains(Transport::automatic) ? Transport::automatic : transport);
    if (found == offered_.end())
      throw RunError("the peer asked for a transport that this side does not listen on");
    return found->second;
  }

  static void check_seconds(double seconds) {
    if (seconds <= 0 || seconds > kLongestTrialSeconds)
      throw RunError("the peer asked for a trial of no sensible length");
  }

  nlohmann::ordered_json answer(const nlohmann::ordered_json& request) {
    if (request.contains("addresses")) return {{"addresses", channels_for(request["addresses"]).addresses}};
    if (request.contains("ends")) {
      const std::vector<End> ends = request["ends"];
      if (ends.size() > 2) throw RunError("the peer asked for more ends than a trial has");
      for (const End& end : ends) check_seconds(end.seconds);
      channel_.allow_seconds(ends.empty() ? kLongestTrialSeconds : ends.front().seconds);
      return {{"results", run_ends(ends, channels_for(request.at("transport")))}};
    }
    const BareLoop loop = request.at("loop");
    check_seconds(loop.seconds);
    FrameFormat{{loop.frame_bytes}, DType::u8}.validate();
    if (loop.connections > kMaxTcpConnections) throw RunError("the peer asked for too many connections");
    channel_.allow_seconds(loop.seconds);
    if (!needs_peer(loop)) return {{"samples", run_local_loop(loop)}};
    return {{"samples", receive_network_loop(loop, channels_for(request.at("transport")), channel_)}};
  }

  std::map<Transport, Channels> offered_;
  Channel channel_;
};

}  // namespace

void serve_trials(const Address& address, const Access& access, Channel channel) {
  TrialServer(address, access, std::move(channel)).serve();
}

}  // namespace framewire::trials
