#include "apps/link_trials/peer.h"

#include <fmt/core.h>

#include "apps/link_trials/bare_loops.h"
#include "apps/link_trials/devices.h"
#include "apps/link_trials/wire.h"
#include "pipeline/base/core/log.h"
#include "pipeline/base/core/random.h"

namespace framewire::trials {
namespace {

using Json = nlohmann::ordered_json;

Address address_or_new(const std::string& address) {
  return Address::parse(address.empty() ? fmt::format("shm://trials-{:x}", random_identity()) : address);
}

std::unique_ptr<ChildProcess> start_local_peer(const Address& address, const Access& access) {
  std::vector<std::string> arguments{"bench", "--listen", to_string(address), "--quiet"};
  if (!access.token_file().empty()) arguments.insert(arguments.end(), {"--token-file", access.token_file()});
  return std::make_unique<ChildProcess>(std::move(arguments));
}

}  // namespace

Peer::Peer(const std::string& address, Access access)
    : address_(address_or_new(address)),
      access_(std::move(access)),
      child_(address.empty() ? start_local_peer(address_, access_) : nullptr),
      channel_(Channel::connect(address_, access_)) {
  channel_.send({{"version", kTrialsVersion}});
  ours_ = describe_hardware();
  channel_.allow_seconds(kGpuOpeningSeconds);
  const Json welcome = channel_.receive();
  welcome.at("hardware").get_to(theirs_);
  welcome.at("transports").get_to(transports_);
  if (transports_.empty()) throw RunError("the peer offers no transport");
}

Peer::~Peer() {
  try {
    channel_.send({{"goodbye", true}});
  } catch (const std::exception& error) {
    log::debug("the peer had left already: {}", error.what());
  }
}

Channels Peer::channels(Transport transport) {
  if (address_.scheme == Scheme::shm) {
    channel_.send({{"addresses", transport}});
    return {channel_.receive().at("addresses"), false, access_};
  }
  // As we name its host, which need not be how it names itself.
  return {link_addresses(address_), false, access_};
}

Peer::Results Peer::run(Transport transport, const std::vector<End>& near, const std::vector<End>& far,
                        const PipelineConfig* config) {
  const Channels links = channels(transport);
  Results results;
  results.far =
      run_beside(transport, far, near.front().seconds, [&] { results.near = run_ends(near, links, config); });
  return results;
}

std::vector<EndResult> Peer::run_beside(Transport transport, const std::vector<End>& far, double seconds,
                                        const std::function<void()>& near) {
  channel_.allow_seconds(seconds);
  channel_.send({{"ends", far}, {"transport", transport}});
  near();
  std::vector<EndResult> results = channel_.receive().at("results");
  if (results.size() != far.size()) throw RunError("the peer's answer does not fit the trial");
  return results;
}

Samples Peer::run(const BareLoop& loop) {
  const Transport transport = loop.kind == BareLoop::Kind::rdma_write ? Transport::rdma : Transport::tcp;
  const Channels links = needs_peer(loop) ? channels(transport) : Channels{};
  channel_.allow_seconds(loop.seconds);
  channel_.send({{"loop", loop}, {"transport", transport}});
  const Samples ours = needs_peer(loop) ? send_network_loop(loop, links, channel_) : Samples{};
  const Samples theirs = channel_.receive().at("samples");
  return ours.frames_per_s.empty() ? theirs : ours;
}

Json to_json(const Hardware& hardware) {
  Json json = hardware;
  return json;
}

}  // namespace framewire::trials
