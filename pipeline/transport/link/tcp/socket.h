#pragma once

#include <span>

#include "pipeline/base/core/unique_fd.h"
#include "pipeline/transport/link/connecting.h"
#include "pipeline/transport/link/socket_address.h"

namespace framewire {

/// A non-blocking TCP socket with the link's options set.
UniqueFd make_tcp_socket(const SocketAddress& address, const LinkOptions& options);
void configure_tcp_socket(int fd, int family, const LinkOptions& options);
void make_blocking(int fd);
/// Keeps little unsent data in the kernel, so that it is still in the cache when it leaves. The bytes in
/// flight, which a long network needs, are not limited.
void limit_unsent_bytes(int fd);
/// So that receive_all() tells of its progress that often, however slowly the bytes come.
void limit_receive_time(int fd, Duration limit);

// These two move what they can without blocking, say how much, and throw LinkLost.
std::size_t send_some(int fd, std::span<const std::byte> bytes);
std::size_t receive_some(int fd, std::span<std::byte> bytes);

// These two, for blocking sockets, move all or throw LinkLost.
void send_all(int fd, std::span<const std::byte> bytes, bool more_follows = false);
void receive_all(int fd, std::span<std::byte> bytes, std::atomic<bool>* progressed = nullptr);

template <class T>
std::span<const std::byte> bytes_of(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

template <class T>
std::span<std::byte> writable_bytes_of(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

}  // namespace framewire
