#include "apps/link_trials/authentication.h"

#include "apps/process/signals.h"
#include "pipeline/base/core/log.h"
#include "pipeline/transport/link/shm/local_socket.h"
#include "pipeline/transport/link/shm/shm_link.h"
#include "pipeline/transport/link/tcp/socket.h"
#include "pipeline/transport/link/tcp/tcp_connect.h"

namespace framewire::trials {
namespace {

using protocol::Token;
using protocol::TokenBytes;

constexpr std::size_t kMaxGuests = 64;
constexpr std::chrono::seconds kTimeToKnock(20);
constexpr std::string_view kByGuest = "trials connect";
constexpr std::string_view kByHost = "trials listen";
constexpr const char* kTokensDiffer =
    "the tokens differ; give both sides a --token-file with the same contents";
constexpr const char* kRunsAsAnother = "the peer runs as another user; run both as one, or use tcp://";

AuthMessage knock_with(const LinkOptions& options, const TokenBytes& bytes) {
  return {.has_token = options.token ? 1U : 0U, .nonce_or_proof = bytes};
}

/// All zeros with no token.
TokenBytes proof_by(std::string_view side, const LinkOptions& options,
                    const std::array<TokenBytes, 2>& nonces) {
  return options.token ? options.token->prove({std::as_bytes(std::span(side)), bytes_of(nonces)})
                       : TokenBytes{};
}

std::optional<std::string> objection_to_knock(const AuthMessage& theirs, const LinkOptions& ours) {
  if (theirs.magic != AuthMessage::kMagic)
    return "the peer is not this version of framewire's bench or doctor";
  if ((theirs.has_token != 0) == ours.token.has_value()) return std::nullopt;
  return fmt::format("{} has a token and {} has none; give both sides the same --token-file",
                     ours.token ? "this side" : "the peer", ours.token ? "the peer" : "this side");
}

/// Empty if the peer may not use it.
UniqueFd if_trusted(LocalSocket socket) {
  return socket.peer_is_trusted() ? std::move(socket).release() : UniqueFd();
}

/// The listening side prints only errors by default, and whoever waits there has to learn of this.
void tell_of_refusal(const std::string& name, const std::string& reason) {
  if (log::is_logged(log::Level::warning)) return log_turned_away(name, reason);
  static std::string last;
  const std::string line = fmt::format("turned away a connection from {}: {}", name, reason);
  if (std::exchange(last, line) != line) log::error("{}", line);
}

}  // namespace

AuthenticatingListener::AuthenticatingListener(const LinkOptions& options)
    : options_(options),
      listener_(options.address.scheme == Scheme::shm ? LocalSocket::listen(options.address).release()
                                                      : bind_tcp(options)) {}

UniqueFd AuthenticatingListener::admit(TimePoint deadline) {
  RunControl control;
  const auto waker = control.make_waker();
  const SignalScope signals(control);
  while (!control.stopping() && Clock::now() < deadline) {
    SleepPlan plan;
    if (UniqueFd socket = poll(plan)) return socket;
    plan.no_later_than(deadline);
    waker->sleep(std::move(plan));
  }
  throw RunError("the peer did not connect");
}

UniqueFd AuthenticatingListener::poll(SleepPlan& plan) {
  take_caller();
  for (auto client = clients_.begin(); client != clients_.end();) {
    try {
      if (converse(*client)) {
        UniqueFd socket = std::move(client->socket);
        clients_.erase(client);
        return socket;
      }
      plan.watch(client->socket.get());
      plan.no_later_than(client->deadline);
      ++client;
    } catch (const LinkLost& error) {
      // One that says nothing at all is only checking that the port is open.
      if (client->received > 0 || client->nonces) tell_of_refusal(client->name, error.what());
      client = clients_.erase(client);
    }
  }
  acceptor_.plan_sleep(plan);
  return {};
}

void AuthenticatingListener::take_caller() {
  SocketAddress address;
  UniqueFd socket = acceptor_.accept(address);
  if (!socket) return;
  const bool is_local = options_.address.scheme == Scheme::shm;
  const std::string name = is_local ? kLocalPeer : host_of(*address.get());
  if (is_local) {
    socket = if_trusted(LocalSocket(std::move(socket)));
    if (!socket) return tell_of_refusal(name, kRunsAsAnother);
  } else if (objection_to_address(*address.get(), options_)) {
    return tell_of_refusal(name, "its address is not among those in --allow");
  }
  if (clients_.size() >= std::min(kMaxGuests, descriptors_for_callers())) {
    const auto silent = std::ranges::find_if(clients_, [](const Client& client) { return !client.nonces; });
    clients_.erase(silent != clients_.end() ? silent : clients_.begin());
  }
  clients_.push_back({std::move(socket), name, Clock::now() + kTimeToKnock});
}

bool AuthenticatingListener::converse(Client& client) const {
  const int socket = client.socket.get();
  if (Clock::now() >= client.deadline) throw LinkLost("it did not introduce itself in time");
  client.received += receive_some(socket, writable_bytes_of(client.heard).subspan(client.received));
  if (client.received < sizeof(AuthMessage) && client.heard.magic == AuthMessage::kMagic) return false;
  if (client.nonces) {
    const bool is_right =
        Token::same(client.heard.nonce_or_proof, proof_by(kByGuest, options_, *client.nonces));
    send_all(socket, bytes_of(knock_with(
                         options_, is_right ? proof_by(kByHost, options_, *client.nonces) : TokenBytes{})));
    if (!is_right) throw LinkLost(kTokensDiffer);
    return true;
  }
  client.nonces = {client.heard.nonce_or_proof, protocol::random_nonce()};
  // Even a peer of no use gets a reply, from which it can tell its own user what is wrong.
  send_all(socket, bytes_of(knock_with(options_, client.nonces->back())));
  if (const auto objection = objection_to_knock(client.heard, options_)) throw LinkLost(*objection);
  client.received = 0;
  return false;
}

UniqueFd connect_authenticated(const LinkOptions& options, const ConnectTimer& timer) {
  UniqueFd socket = options.address.scheme == Scheme::shm ? if_trusted(LocalSocket::connect(options.address))
                                                          : connect_tcp(options, timer);
  if (!socket) throw RunError(kRunsAsAnother);
  const auto exchange = [&](const TokenBytes& ours) {
    AuthMessage theirs;
    try {
      send_all(socket.get(), bytes_of(knock_with(options, ours)));
      for (auto rest = writable_bytes_of(theirs); !rest.empty();
           rest = rest.subspan(receive_some(socket.get(), rest)))
        timer.await(socket.get(), POLLIN);
    } catch (const LinkLost&) {
      throw RunError("the peer closed the connection; see that its --allow has this host's address");
    }
    if (const auto objection = objection_to_knock(theirs, options)) throw InputError(*objection);
    return theirs.nonce_or_proof;
  };
  const TokenBytes nonce = protocol::random_nonce();
  const std::array nonces{nonce, exchange(nonce)};
  if (!Token::same(exchange(proof_by(kByGuest, options, nonces)), proof_by(kByHost, options, nonces)))
    throw InputError(kTokensDiffer);
  return socket;
}

}  // namespace framewire::trials
