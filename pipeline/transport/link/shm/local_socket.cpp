#include "pipeline/transport/link/shm/local_socket.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstring>

#include "pipeline/transport/link/connecting.h"
#include "pipeline/transport/link/socket_address.h"

namespace framewire {
namespace {

constexpr std::size_t kMaxDescriptors = 4;

struct alignas(cmsghdr) ControlSpace {
  std::array<char, CMSG_SPACE(kMaxDescriptors * sizeof(int))> bytes{};
};

SocketAddress abstract_name(const Address& address) {
  const std::string name = std::string(1, '\0') + "framewire/" + address.host;
  SocketAddress result;
  auto* local = reinterpret_cast<sockaddr_un*>(&result.storage);
  local->sun_family = AF_UNIX;
  const std::size_t length = name.copy(static_cast<char*>(local->sun_path), sizeof local->sun_path);
  result.length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + length);
  return result;
}

UniqueFd make_socket() {
  UniqueFd fd(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd) throw_errno("cannot create a local socket");
  return fd;
}

}  // namespace

LocalSocket LocalSocket::listen(const Address& address) {
  UniqueFd fd = make_socket();
  const SocketAddress name = abstract_name(address);
  if (::bind(fd.get(), name.get(), name.length) != 0 || ::listen(fd.get(), SOMAXCONN) != 0) {
    throw_cannot_listen(address, errno);
  }
  return LocalSocket(std::move(fd));
}

LocalSocket LocalSocket::connect(const Address& address) {
  UniqueFd fd = make_socket();
  const SocketAddress name = abstract_name(address);
  if (::connect(fd.get(), name.get(), name.length) != 0) throw Unreachable(errno_text(errno));
  return LocalSocket(std::move(fd));
}

bool LocalSocket::peer_is_trusted() const {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(fd_.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return false;
  return peer.uid == ::geteuid() || peer.uid == 0 || ::geteuid() == 0;
}

void LocalSocket::send_bytes(std::span<const std::byte> bytes, const std::vector<int>& fds) const {
  iovec part{const_cast<std::byte*>(bytes.data()), bytes.size()};
  msghdr message{};
  message.msg_iov = &part;
  message.msg_iovlen = 1;
  ControlSpace space;
  if (!fds.empty()) {
    const std::size_t fd_bytes = std::min(fds.size(), kMaxDescriptors) * sizeof(int);
    message.msg_control = space.bytes.data();
    message.msg_controllen = CMSG_SPACE(fd_bytes);
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(fd_bytes);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), fds.data(), fd_bytes);
  }
  if (::sendmsg(fd_.get(), &message, MSG_NOSIGNAL) < 0) throw LinkLost(errno_text(errno));
}

void LocalSocket::receive_bytes(std::span<std::byte> bytes, std::vector<UniqueFd>* fds) const {
  iovec part{bytes.data(), bytes.size()};
  ControlSpace space;
  msghdr message{};
  message.msg_iov = &part;
  message.msg_iovlen = 1;
  message.msg_control = space.bytes.data();
  message.msg_controllen = space.bytes.size();
  const ssize_t received = ::recvmsg(fd_.get(), &message, MSG_CMSG_CLOEXEC);
  if (received <= 0) throw LinkLost(received == 0 ? "it closed the connection" : errno_text(errno));
  if (cmsghdr* header = CMSG_FIRSTHDR(&message); header != nullptr && header->cmsg_type == SCM_RIGHTS) {
    for (std::size_t at = 0; CMSG_LEN(at + sizeof(int)) <= header->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(header) + at, sizeof fd);
      UniqueFd owned(fd);
      if (fds != nullptr) fds->push_back(std::move(owned));
    }
  }
  if (static_cast<std::size_t>(received) < bytes.size()) throw LinkLost("it sent a packet that is too short");
}

}  // namespace framewire
