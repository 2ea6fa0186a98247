#include <fmt/core.h>

#include <cstring>

#include "pipeline/base/core/random.h"
#include "pipeline/transport/link/tcp/socket.h"
#include "pipeline/transport/link/tcp/tcp_connect.h"
#include "pipeline/transport/link/tcp/tcp_link.h"

namespace framewire {
namespace {

/// Dialling a closed local port now and then draws that very port as the source, and connects to itself.
bool connected_to_itself(int fd, const SocketAddress& peer) {
  SocketAddress own;
  return ::getsockname(fd, own.get(), &own.length) == 0 &&
         std::memcmp(&own.storage, &peer.storage, own.length) == 0;
}

int connect_socket(int fd, const SocketAddress& address, const ConnectTimer& timer) {
  if (::connect(fd, address.get(), address.length) != 0 && errno != EINPROGRESS) return errno;
  timer.await(fd, POLLOUT);
  int error = 0;
  socklen_t size = sizeof error;
  ::getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size);
  return error == 0 && connected_to_itself(fd, address) ? ECONNREFUSED : error;
}

UniqueFd connect_and_greet(const LinkOptions& options, const Greeting& greeting, const ConnectTimer& timer) {
  UniqueFd fd = connect_tcp(options, timer);
  send_all(fd.get(), bytes_of(greeting));
  return fd;
}

template <class Reply>
Reply await_reply(int fd, const ConnectTimer& timer) {
  Reply reply{};
  for (auto rest = writable_bytes_of(reply); !rest.empty(); rest = rest.subspan(receive_some(fd, rest))) {
    timer.await(fd, POLLIN);
  }
  return reply;
}

}  // namespace

protocol::TokenBytes proof_of_belonging(const protocol::Token& token, const protocol::TokenBytes& nonce,
                                        const Greeting& greeting) {
  constexpr std::string_view kLabel = "frames";
  return token.prove({std::as_bytes(std::span(kLabel)), bytes_of(nonce), bytes_of(greeting)});
}

UniqueFd connect_tcp(const LinkOptions& options, const ConnectTimer& timer) {
  int error = 0;
  const std::optional<SocketAddress> source = source_of(options.address);
  std::vector<SocketAddress> addresses = resolve(options.address);
  std::erase_if(addresses, [&](const auto& one) {
    return source && one.storage.ss_family != source->storage.ss_family;
  });
  if (addresses.empty()) throw_cannot_dial_from(options.address, EAFNOSUPPORT);
  for (const SocketAddress& address : addresses) {
    UniqueFd fd = make_tcp_socket(address, options);
    if (source && ::bind(fd.get(), source->get(), source->length) != 0)
      throw_cannot_dial_from(options.address, errno);
    error = connect_socket(fd.get(), address, timer);
    if (error == 0) return fd;
  }
  throw Unreachable(errno_text(error));
}

std::unique_ptr<Link> dial_tcp(const LinkOptions& options, const ConnectTimer& timer) try {
  Greeting greeting = Greeting::from(options);
  greeting.connections = options.connections;
  greeting.link_id = random_identity();
  UniqueFd control = connect_and_greet(options, greeting, timer);
  const auto reply = await_reply<Greeting>(control.get(), timer);
  if (const auto objection = reply.objection(options)) {
    throw InputError(fmt::format("cannot use {}: {}", to_string(options.address), *objection));
  }
  if (reply.connections < 1 || reply.connections > kMaxTcpConnections) {
    throw protocol::Violation(fmt::format("it asks for {} connections", reply.connections));
  }
  greeting.connections = reply.connections;
  const auto nonce =
      options.token ? await_reply<protocol::TokenBytes>(control.get(), timer) : protocol::TokenBytes{};
  std::vector<UniqueFd> data;
  for (greeting.index = 1; greeting.index <= greeting.connections; ++greeting.index) {
    data.push_back(connect_and_greet(options, greeting, timer));
    if (options.token)
      send_all(data.back().get(), bytes_of(proof_of_belonging(*options.token, nonce, greeting)));
  }
  auto link = make_tcp_link(options, std::move(control), std::move(data));
  link->tells_identity = greeting.has(Greeting::kIdentity) && reply.has(Greeting::kIdentity);
  return link;
} catch (const LinkLost& error) {
  throw Unreachable(error.what());
}

bool tcp_port_is_open(const LinkOptions& options, const ConnectTimer& timer) {
  try {
    connect_tcp(options, timer);
    return true;
  } catch (const Unreachable&) {
    return false;
  }
}

}  // namespace framewire
