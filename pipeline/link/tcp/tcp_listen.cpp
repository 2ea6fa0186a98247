#include <algorithm>
#include <list>

#include "pipeline/core/log.h"
#include "pipeline/core/parallel.h"
#include "pipeline/link/tcp/socket.h"
#include "pipeline/link/tcp/tcp_connect.h"
#include "pipeline/link/tcp/tcp_link.h"

namespace framewire {
namespace {

// Past these the oldest gives way, so that silent connections cannot keep a real peer out.
constexpr std::size_t kMaxNewcomers = std::size_t{2} * kMaxTcpConnections;
constexpr std::size_t kMaxFormingLinks = 4;

/// Groups incoming connections into links by their greetings.
class TcpListener final : public Listener {
 public:
  explicit TcpListener(const LinkOptions& options) : options_(options), socket_(bind_tcp(options)) {}

  std::unique_ptr<Link> poll() override {
    accept_newcomers();
    newcomers_.remove_if([this](Newcomer& newcomer) { return settle(newcomer); });
    const auto whole = std::ranges::find_if(forming_, [](const Forming& link) {
      return std::ranges::all_of(link.data, [](const UniqueFd& fd) { return static_cast<bool>(fd); });
    });
    if (whole != forming_.end()) {
      Forming link = std::move(*whole);
      forming_.erase(whole);
      return make_tcp_link(options_.role, std::move(link.control), std::move(link.data));
    }
    if (forming_.remove_if([](const Forming& link) { return Clock::now() >= link.deadline; }) > 0) {
      log::warning("turned away a peer that did not open all its connections");
    }
    return nullptr;
  }

  void plan_sleep(SleepPlan& plan) override {
    plan.watch(socket_.get());
    for (const Newcomer& newcomer : newcomers_) {
      plan.watch(newcomer.fd.get());
      plan.no_later_than(newcomer.deadline);
    }
    for (const Forming& link : forming_) plan.no_later_than(link.deadline);
  }

 private:
  struct Newcomer {
    UniqueFd fd;
    SocketAddress address;
    TimePoint deadline;
    Greeting greeting{};
    std::size_t received = 0;
  };
  struct Forming {
    std::uint64_t id;
    TimePoint deadline;
    UniqueFd control;
    std::vector<UniqueFd> data;
  };

  void accept_newcomers() {
    for (std::size_t i = 0; i < kMaxTcpConnections; ++i) {
      SocketAddress address;
      UniqueFd fd(::accept4(socket_.get(), address.get(), &address.length, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (!fd) return;
      configure_tcp_socket(fd.get(), address.storage.ss_family, options_);
      if (newcomers_.size() == kMaxNewcomers) {
        turn_away(newcomers_.front(), "too many connections are silent");
        newcomers_.pop_front();
      }
      newcomers_.push_back({std::move(fd), address, Clock::now() + options_.timeout});
    }
  }

  /// Returns whether the newcomer has been dealt with.
  bool settle(Newcomer& newcomer) {
    try {
      newcomer.received +=
          receive_some(newcomer.fd.get(), writable_bytes_of(newcomer.greeting).subspan(newcomer.received));
      if (newcomer.received == sizeof(Greeting)) {
        newcomer.greeting.index == 0 ? begin_link(newcomer) : join_link(newcomer);
        return true;
      }
    } catch (const LinkLost& error) {
      // One that says nothing at all is only checking that the port is open.
      if (newcomer.received > 0) turn_away(newcomer, error.what());
      return true;
    }
    if (Clock::now() < newcomer.deadline) return false;
    turn_away(newcomer, "it sent no greeting");
    return true;
  }

  void begin_link(Newcomer& newcomer) {
    const Greeting& greeting = newcomer.greeting;
    std::uint16_t connections = greeting.connections != 0 ? greeting.connections : options_.connections;
    connections = connections == 0 ? default_tcp_connections() : std::min(connections, kMaxTcpConnections);
    // Even a peer of no use gets a reply, from which it can tell its own user what is wrong.
    if (greeting.magic == Greeting::kMagic) {
      const Greeting reply{.role = options_.role, .connections = connections, .link_id = greeting.link_id};
      send_all(newcomer.fd.get(), bytes_of(reply));
    }
    if (const auto objection = greeting.objection(options_.role)) {
      turn_away(newcomer, *objection);
      return;
    }
    if (forming_.size() == kMaxFormingLinks) forming_.pop_front();
    forming_.push_back(
        {greeting.link_id, newcomer.deadline, std::move(newcomer.fd), std::vector<UniqueFd>(connections)});
  }

  void join_link(Newcomer& newcomer) {
    const Greeting& greeting = newcomer.greeting;
    const auto link = std::ranges::find(forming_, greeting.link_id, &Forming::id);
    if (const auto objection = greeting.objection(options_.role)) {
      turn_away(newcomer, *objection);
    } else if (link == forming_.end() || greeting.index > link->data.size() ||
               link->data[greeting.index - 1]) {
      turn_away(newcomer, "it belongs to no link that is being made");
    } else {
      link->data[greeting.index - 1] = std::move(newcomer.fd);
    }
  }

  static void turn_away(const Newcomer& newcomer, const std::string& reason) {
    log::warning("turned away a connection from {}: {}", to_string(newcomer.address), reason);
  }

  LinkOptions options_;
  UniqueFd socket_;
  std::list<Newcomer> newcomers_;
  std::list<Forming> forming_;
};

}  // namespace

std::uint16_t default_tcp_connections() {
  return static_cast<std::uint16_t>(std::clamp(usable_cores() / 2, 2, 8));
}

UniqueFd bind_tcp(const LinkOptions& options) {
  const SocketAddress address = resolve(options.address).front();
  UniqueFd fd = make_tcp_socket(address, options);
  if (::bind(fd.get(), address.get(), address.length) != 0 || ::listen(fd.get(), SOMAXCONN) != 0) {
    throw_cannot_listen(options.address, errno);
  }
  return fd;
}

std::unique_ptr<Listener> listen_tcp(const LinkOptions& options) {
  return std::make_unique<TcpListener>(options);
}

}  // namespace framewire
