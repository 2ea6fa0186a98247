#include "pipeline/transport/link/tcp/socket.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

namespace framewire {
namespace {

void set_option(int fd, int level, int name, int value) {
  if (::setsockopt(fd, level, name, &value, sizeof value) != 0)
    throw_errno("cannot set a TCP socket's options");
}

std::size_t moved(ssize_t result) {
  if (result >= 0) return static_cast<std::size_t>(result);
  if (errno == EAGAIN || errno == EINTR) return 0;
  throw LinkLost(errno_text(errno));
}

std::size_t receive(int fd, std::span<std::byte> bytes, int flags) {
  const ssize_t result = ::recv(fd, bytes.data(), bytes.size(), flags);
  if (result == 0) throw LinkLost("it closed the connection");
  return moved(result);
}

}  // namespace

UniqueFd make_tcp_socket(const SocketAddress& address, const LinkOptions& options) {
  UniqueFd fd(::socket(address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd) throw_errno("cannot create a TCP socket");
  // A restarted listener must not wait for its old connections to age.
  set_option(fd.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  configure_tcp_socket(fd.get(), address.storage.ss_family, options);
  return fd;
}

void configure_tcp_socket(int fd, int family, const LinkOptions& options) {
  set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  // Heartbeats prove only the control connection; this ends a frame connection that goes nowhere.
  const auto limit = std::chrono::ceil<std::chrono::milliseconds>(2 * options.timeout);
  set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, static_cast<int>(limit.count()));
  if (!options.tos) return;
  if (family == AF_INET6) {
    set_option(fd, IPPROTO_IPV6, IPV6_TCLASS, *options.tos);
  } else {
    set_option(fd, IPPROTO_IP, IP_TOS, *options.tos);
  }
}

void make_blocking(int fd) {
  if (::fcntl(fd, F_SETFL, ::fcntl(fd, F_GETFL) & ~O_NONBLOCK) != 0)
    throw_errno("cannot set a socket's mode");
}

void limit_unsent_bytes(int fd) { set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, 128 * kKiB); }

void limit_receive_time(int fd, Duration limit) {
  const auto whole = std::chrono::floor<std::chrono::seconds>(limit);
  const timeval time{whole.count(), std::chrono::floor<std::chrono::microseconds>(limit - whole).count()};
  if (::setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &time, sizeof time) != 0)
    throw_errno("cannot set a TCP socket's options");
}

std::size_t send_some(int fd, std::span<const std::byte> bytes) {
  return moved(::send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT));
}

std::size_t receive_some(int fd, std::span<std::byte> bytes) { return receive(fd, bytes, MSG_DONTWAIT); }

void send_all(int fd, std::span<const std::byte> bytes, bool more_follows) {
  const int flags = MSG_NOSIGNAL | (more_follows ? MSG_MORE : 0);
  while (!bytes.empty()) bytes = bytes.subspan(moved(::send(fd, bytes.data(), bytes.size(), flags)));
}

void receive_all(int fd, std::span<std::byte> bytes, std::atomic<bool>* progressed) {
  while (!bytes.empty()) {
    const std::size_t received = receive(fd, bytes, MSG_WAITALL);
    if (received > 0 && progressed != nullptr) *progressed = true;
    bytes = bytes.subspan(received);
  }
}

}  // namespace framewire
