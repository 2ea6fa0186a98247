#include "pipeline/transport/link/shm/shm_connect.h"

#include <fmt/core.h>

#include <list>

#include "pipeline/transport/link/accepting.h"
#include "pipeline/transport/link/shm/shared_block.h"
#include "pipeline/transport/link/shm/shm_link.h"

namespace framewire {
namespace {

std::unique_ptr<Link> greeted_by(const Greeting& peer, std::unique_ptr<Link> link) {
  link->peer_takes_compressed = peer.has(Greeting::kTakesCompressed);
  return link;
}

constexpr std::size_t kMaxUngreeted = 64;
/// Those of a ShmConnection.
constexpr std::size_t kShmDescriptors = 4;
constexpr const char* kOtherUser = "the peer runs as another user; run both as one, or use tcp://";

class ShmListener final : public Listener {
 public:
  explicit ShmListener(const LinkOptions& options)
      : options_(options), socket_(LocalSocket::listen(options.address)) {}

  Accepted poll() override {
    SocketAddress peer;
    if (UniqueFd fd = acceptor_.accept(peer)) {
      if (newcomers_.size() >= std::min(kMaxUngreeted, descriptors_for_callers())) {
        log_turned_away(kLocalPeer, "too many connections are silent");
        newcomers_.pop_front();
      }
      newcomers_.push_back({LocalSocket(std::move(fd)), Clock::now() + options_.timeout});
    }
    for (auto next = newcomers_.begin(); next != newcomers_.end();) {
      if (!is_ready(next->socket.fd(), POLLIN) && Clock::now() < next->deadline) {
        ++next;
        continue;
      }
      LocalSocket socket = std::move(next->socket);
      next = newcomers_.erase(next);
      try {
        return {welcome(std::move(socket)), kShmDescriptors};
      } catch (const LinkLost& error) {
        log_turned_away(kLocalPeer, error.what());
      }
    }
    return {};
  }

  void plan_sleep(SleepPlan& plan) override {
    acceptor_.plan_sleep(plan);
    for (const Newcomer& newcomer : newcomers_) {
      plan.watch(newcomer.socket.fd());
      plan.no_later_than(newcomer.deadline);
    }
  }

 private:
  struct Newcomer {
    LocalSocket socket;
    TimePoint deadline;
  };

  std::unique_ptr<Link> welcome(LocalSocket socket) const {
    if (!socket.peer_is_trusted()) throw LinkLost(kOtherUser);
    if (!is_ready(socket.fd(), POLLIN)) throw LinkLost("it sent no greeting");
    const Greeting reply = Greeting::from(options_);
    const auto greeting = socket.receive<Greeting>();
    if (const auto objection = greeting.objection(options_)) {
      socket.send(reply);
      throw LinkLost(*objection);
    }
    ShmConnection connection{std::move(socket), allocate_host(sizeof(SharedBlock), {}, /*shareable=*/true),
                             make_event_fd(), make_event_fd()};
    connection.socket.send(
        reply, {connection.block.share_fd(), connection.wake_peer.get(), connection.wake_us.get()});
    return greeted_by(greeting, make_shm_link(options_, std::move(connection)));
  }

  LinkOptions options_;
  LocalSocket socket_;
  Acceptor acceptor_{socket_.fd()};
  std::list<Newcomer> newcomers_;
};

}  // namespace

std::unique_ptr<Listener> listen_shm(const LinkOptions& options) {
  return std::make_unique<ShmListener>(options);
}

std::unique_ptr<Link> dial_shm(const LinkOptions& options, const ConnectTimer& timer) try {
  const auto unusable = [&](const std::string& reason) {
    return InputError(fmt::format("cannot use {}: {}", to_string(options.address), reason));
  };
  LocalSocket socket = LocalSocket::connect(options.address);
  if (!socket.peer_is_trusted()) throw unusable(kOtherUser);
  socket.send(Greeting::from(options));
  timer.await(socket.fd(), POLLIN);
  std::vector<UniqueFd> fds;
  const auto reply = socket.receive<Greeting>(&fds);
  if (const auto objection = reply.objection(options)) throw unusable(*objection);
  if (fds.size() != 3) throw protocol::Violation("its reply lacks the shared memory");
  return greeted_by(
      reply, make_shm_link(options, {std::move(socket), map_shared(std::move(fds[0]), sizeof(SharedBlock)),
                                     std::move(fds[1]), std::move(fds[2])}));
} catch (const LinkLost& error) {
  throw Unreachable(error.what());
}

}  // namespace framewire
