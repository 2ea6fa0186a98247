#include <algorithm>
#include <list>

#include "pipeline/base/core/parallel.h"
#include "pipeline/transport/link/accepting.h"
#include "pipeline/transport/link/tcp/socket.h"
#include "pipeline/transport/link/tcp/tcp_connect.h"
#include "pipeline/transport/link/tcp/tcp_link.h"
#include "pipeline/transport/protocol/codec.h"
#include "pipeline/transport/protocol/handshake.h"

namespace framewire {
namespace {

// Past these, or descriptors_for_callers(), the oldest gives way, so that silent connections cannot keep a
// real peer out.
constexpr std::size_t kMaxNewcomers = std::size_t{2} * kMaxTcpConnections;
constexpr std::size_t kMaxFormingSockets = 10 * kMaxPeers;

/// Groups incoming connections into links by their greetings.
class TcpListener final : public Listener {
 public:
  explicit TcpListener(const LinkOptions& options) : options_(options), socket_(bind_tcp(options)) {}

  Accepted poll() override {
    newcomers_.remove_if([this](Newcomer& newcomer) { return settle(newcomer); });
    accept_newcomers();
    const auto whole = std::ranges::find_if(forming_, &Forming::is_whole);
    if (whole != forming_.end()) {
      Forming link = std::move(*whole);
      forming_.erase(whole);
      // With the control connection and the link's event descriptor.
      const std::size_t descriptors = link.data.size() + 2;
      auto made = make_tcp_link(options_, std::move(link.control), std::move(link.data));
      made->tells_identity = link.tells_identity;
      return {std::move(made), descriptors};
    }
    while (!forming_.empty() && Clock::now() >= forming_.front().deadline) give_up_oldest();
    return {};
  }

  void plan_sleep(SleepPlan& plan) override {
    acceptor_.plan_sleep(plan);
    for (const Newcomer& newcomer : newcomers_) {
      plan.watch(newcomer.fd.get());
      plan.no_later_than(newcomer.deadline);
    }
    for (const Forming& link : forming_) plan.no_later_than(link.deadline);
  }

 private:
  struct Introduction {
    Greeting greeting;
    /// Only on a frame connection, and with a token.
    protocol::TokenBytes proof{};
  };
  struct Newcomer {
    UniqueFd fd;
    SocketAddress address;
    TimePoint deadline;
    Introduction said{};
    std::size_t received = 0;
  };
  struct Forming {
    std::uint64_t id = 0;
    TimePoint deadline;
    UniqueFd control;
    std::vector<UniqueFd> data;
    protocol::TokenBytes nonce;
    std::string peer;
    bool tells_identity = false;

    bool is_whole() const {
      return std::ranges::all_of(data, [](const UniqueFd& fd) { return static_cast<bool>(fd); });
    }
  };

  void accept_newcomers() {
    // A link that is whole is handed on first, or those behind it could push it out.
    for (std::size_t i = 0; i < kMaxTcpConnections && std::ranges::none_of(forming_, &Forming::is_whole);
         ++i) {
      SocketAddress address;
      UniqueFd fd = acceptor_.accept(address);
      if (!fd) return;
      if (const auto objection = objection_to_address(*address.get(), options_)) {
        log_turned_away(host_of(*address.get()), *objection);
        continue;
      }
      configure_tcp_socket(fd.get(), address.storage.ss_family, options_);
      Newcomer newcomer{std::move(fd), address, Clock::now() + options_.timeout};
      if (settle(newcomer)) continue;
      if (newcomers_.size() >= std::min(kMaxNewcomers, room_)) {
        if (!settle(newcomers_.front())) turn_away(newcomers_.front(), "too many connections are silent");
        newcomers_.pop_front();
      }
      newcomers_.push_back(std::move(newcomer));
    }
  }

  /// Returns whether the newcomer has been dealt with.
  bool settle(Newcomer& newcomer) {
    try {
      const Greeting& greeting = newcomer.said.greeting;
      const auto expected = [&] {
        const bool proves =
            newcomer.received >= sizeof(Greeting) && greeting.index != 0 && greeting.has_token != 0;
        return proves && options_.token ? sizeof(Introduction) : sizeof(Greeting);
      };
      newcomer.received += receive_some(
          newcomer.fd.get(), writable_bytes_of(newcomer.said).first(expected()).subspan(newcomer.received));
      if (newcomer.received >= sizeof greeting.magic && greeting.magic != Greeting::kMagic) {
        turn_away(newcomer, greeting.objection(options_).value_or(""));
        return true;
      }
      if (newcomer.received == expected()) {
        greeting.index == 0 ? begin_link(newcomer) : join_link(newcomer);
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
    const Greeting& greeting = newcomer.said.greeting;
    std::uint16_t connections = greeting.connections != 0 ? greeting.connections : options_.connections;
    if (connections == 0) connections = default_tcp_connections();
    connections = static_cast<std::uint16_t>(std::min<std::size_t>({connections, kMaxTcpConnections, room_}));
    // Even a peer of no use gets a reply, from which it can tell its own user what is wrong.
    Greeting reply = Greeting::reply_to(greeting, options_);
    reply.connections = connections;
    reply.link_id = greeting.link_id;
    send_all(newcomer.fd.get(), bytes_of(reply));
    if (const auto objection = greeting.objection(options_)) {
      turn_away(newcomer, *objection);
      return;
    }
    const auto nonce = options_.token ? protocol::random_nonce() : protocol::TokenBytes{};
    if (options_.token) send_all(newcomer.fd.get(), bytes_of(nonce));
    forming_.push_back({greeting.link_id, Clock::now() + options_.timeout, std::move(newcomer.fd),
                        std::vector<UniqueFd>(connections), nonce, host_of(*newcomer.address.get()),
                        reply.has(Greeting::kIdentity)});
    while (forming_.size() > 1 && forming_sockets() > std::min(kMaxFormingSockets, room_)) give_up_oldest();
  }

  std::size_t forming_sockets() const {
    std::size_t sockets = 0;
    for (const Forming& link : forming_) sockets += 1 + link.data.size();
    return sockets;
  }

  void give_up_oldest() {
    turn_away(forming_.front().peer, "it did not open all its connections");
    forming_.pop_front();
  }

  void join_link(Newcomer& newcomer) {
    const Greeting& greeting = newcomer.said.greeting;
    const auto link = std::ranges::find(forming_, greeting.link_id, &Forming::id);
    if (const auto objection = greeting.objection(options_)) {
      turn_away(newcomer, *objection);
    } else if (link == forming_.end() || greeting.index > link->data.size() ||
               link->data[greeting.index - 1]) {
      turn_away(newcomer, "it belongs to no link that is being made");
    } else if (options_.token &&
               !protocol::Token::same(newcomer.said.proof,
                                      proof_of_belonging(*options_.token, link->nonce, greeting))) {
      turn_away(newcomer, protocol::wrong_token().reason);
      std::vector<std::byte> refusal;
      protocol::encode({0, protocol::wrong_token()}, refusal);
      const UniqueFd control = std::move(link->control);
      forming_.erase(link);
      send_some(control.get(), refusal);
    } else {
      link->data[greeting.index - 1] = std::move(newcomer.fd);
    }
  }

  void turn_away(const Newcomer& newcomer, const std::string& reason) const {
    turn_away(host_of(*newcomer.address.get()), reason);
  }

  void turn_away(const std::string& peer, const std::string& reason) const {
    log_turned_away(peer, reason);
    if (options_.on_turned_away) options_.on_turned_away(peer, reason);
  }

  LinkOptions options_;
  UniqueFd socket_;
  Acceptor acceptor_{socket_.get()};
  const std::size_t room_ = descriptors_for_callers();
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
