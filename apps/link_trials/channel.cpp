#include "apps/link_trials/channel.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <thread>

#include "apps/link_trials/authentication.h"
#include "apps/link_trials/run_end.h"
#include "apps/process/signals.h"
#include "pipeline/transport/link/tcp/socket.h"

namespace framewire::trials {
namespace {

constexpr std::uint32_t kLongestMessage = 128 * kKiB;
constexpr std::chrono::seconds kConnectTimeout(30);

/// Interrupted by SIGINT and SIGTERM.
struct Waiting {
  explicit Waiting(Duration limit) : timer(Clock::now() + limit, control, *waker) {}

  RunControl control;
  SignalScope signals{control};
  std::shared_ptr<Waker> waker = control.make_waker();
  ConnectTimer timer;
};

void receive_within(int socket, std::span<std::byte> bytes, const ConnectTimer& timer) {
  for (; !bytes.empty(); bytes = bytes.subspan(receive_some(socket, bytes))) timer.await(socket, POLLIN);
}

}  // namespace

Address with_later_port(Address address, unsigned steps) {
  if (address.port + steps > UINT16_MAX)
    throw InputError("trials use the two ports after the address's too; choose a lower one");
  address.port += steps;
  return address;
}

std::array<std::string, 2> link_addresses(const Address& address) {
  if (address.scheme == Scheme::shm) return {to_string(address) + ".out", to_string(address) + ".back"};
  return {to_string(with_later_port(address, 2)), to_string(with_later_port(address, 1))};
}

LinkOptions channel_options(const Address& address, const Access& access) {
  const bool is_local = address.scheme == Scheme::shm;
  LinkOptions options = access.options_at(is_local ? Address{Scheme::shm, address.host + ".trials"}
                                                   : with_later_port(address, 1));
  if (!is_local) options.address.scheme = Scheme::tcp;
  options.timeout = kTrialGrace;
  return options;
}

Channel::Channel(UniqueFd socket) : socket_(std::move(socket)) { make_blocking(socket_.get()); }

Channel Channel::accept(const Address& address, const Access& access) {
  return Channel(AuthenticatingListener(channel_options(address, access)).admit(TimePoint::max()));
}

Channel Channel::connect(const Address& address, const Access& access) {
  const Waiting waiting(kConnectTimeout);
  while (true) {
    try {
      return Channel(connect_authenticated(channel_options(address, access), waiting.timer));
    } catch (const Unreachable& error) {
      if (waiting.timer.milliseconds_left() <= 1 || interrupted()) {
        throw RunError(fmt::format("no peer answered at {} ({}); run the same command there with --listen{}",
                                   to_string(address), error.what(),
                                   address.scheme == Scheme::shm
                                       ? ""
                                       : fmt::format(", and let TCP port {} through", address.port + 1)));
      }
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

void Channel::send(const nlohmann::ordered_json& message) const {
  const std::string text = to_text(message);
  const auto length = static_cast<std::uint32_t>(text.size());
  send_all(socket_.get(), bytes_of(length));
  send_all(socket_.get(), std::as_bytes(std::span(text)));
}

nlohmann::ordered_json Channel::receive() const try {
  const Waiting waiting(from_seconds(2 * allowance_s_) + 3 * kTrialGrace);
  std::uint32_t length = 0;
  receive_within(socket_.get(), writable_bytes_of(length), waiting.timer);
  if (length > kLongestMessage) throw RunError("the peer is not framewire's bench or doctor");
  std::string text(length, ' ');
  receive_within(socket_.get(), std::as_writable_bytes(std::span(text)), waiting.timer);
  auto message = nlohmann::ordered_json::parse(text);
  if (message.contains("failure")) throw RunError("on the peer: " + message["failure"].get<std::string>());
  return message;
} catch (const LinkLost& error) {
  throw RunError(fmt::format("lost the peer: {}", error.what()));
}

void Channel::send_step(const std::vector<std::uint64_t>& numbers) const { send({{"step", numbers}}); }

std::vector<std::uint64_t> Channel::await_step() const { return receive().at("step"); }

}  // namespace framewire::trials
