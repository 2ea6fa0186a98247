#include "stages/detectors/zeromq.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "framewire/error.h"
#include "pipeline/base/core/shared_library.h"

namespace framewire::zeromq {
namespace {

class Library {
  static SharedLibrary open() {
    SharedLibrary library("libzmq.so.5");
    if (library.loaded()) return library;
    throw RunError(
        fmt::format("ZeroMQ cannot be loaded ({}); install libzmq5, or add its folder to LD_LIBRARY_PATH",
                    library.why_not_loaded()));
  }

  SharedLibrary library_ = open();

 public:
// NOLINTBEGIN(bugprone-macro-parentheses): `name` is being declared.
#define FRAMEWIRE_LOAD(name) \
  decltype(&::zmq_##name) name = library_.find<decltype(&::zmq_##name)>("zmq_" #name)
  // NOLINTEND(bugprone-macro-parentheses)
  FRAMEWIRE_LOAD(bind);
  FRAMEWIRE_LOAD(close);
  FRAMEWIRE_LOAD(connect);
  FRAMEWIRE_LOAD(ctx_new);
  FRAMEWIRE_LOAD(ctx_term);
  FRAMEWIRE_LOAD(disconnect);
  FRAMEWIRE_LOAD(getsockopt);
  FRAMEWIRE_LOAD(msg_close);
  FRAMEWIRE_LOAD(msg_data);
  FRAMEWIRE_LOAD(msg_init);
  FRAMEWIRE_LOAD(msg_more);
  FRAMEWIRE_LOAD(msg_recv);
  FRAMEWIRE_LOAD(msg_size);
  FRAMEWIRE_LOAD(recv);
  FRAMEWIRE_LOAD(send);
  FRAMEWIRE_LOAD(setsockopt);
  FRAMEWIRE_LOAD(socket);
  FRAMEWIRE_LOAD(socket_monitor);
  FRAMEWIRE_LOAD(strerror);
#undef FRAMEWIRE_LOAD
};

const Library& zmq() {
  static const Library library;
  return library;
}

void expect(bool succeeded, std::string_view action, std::string_view address = {}) {
  if (succeeded) return;
  const char* cause = zmq().strerror(errno);
  throw RunError(fmt::format("ZeroMQ cannot {}{}: {}", action, address, cause));
}

/// Makes a call again for as long as signals interrupt it.
template <class Call>
int uninterrupted(Call call) {
  while (true)
    if (const int result = call(); result >= 0 || errno != EINTR) return result;
}

int end_context(void* context) {
  return uninterrupted([&] { return zmq().ctx_term(context); });
}

template <class Value>
void set_option(void* socket, int option, Value value) {
  expect(zmq().setsockopt(socket, option, &value, sizeof value) == 0, "set a socket's option");
}

}  // namespace

void require() { zmq(); }

Part::Part() { zmq().msg_init(&message_); }

// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has loaded the library
Part::~Part() { zmq().msg_close(&message_); }

std::span<const std::byte> Part::bytes() const {
  return {static_cast<const std::byte*>(zmq().msg_data(&message_)), zmq().msg_size(&message_)};
}

bool Part::more() const { return zmq().msg_more(&message_) != 0; }

void Part::clear() {
  zmq().msg_close(&message_);
  zmq().msg_init(&message_);
}

Socket::Socket(Kind kind, const Settings& settings)
    : context_(zmq().ctx_new(), end_context), monitor_(nullptr, zmq().close), socket_(nullptr, zmq().close) {
  expect(context_ != nullptr, "start");
  socket_.reset(zmq().socket(context_.get(), kind == Kind::pull ? ZMQ_PULL : ZMQ_PUSH));
  expect(socket_ != nullptr, "make a socket");
  set_option(socket_.get(), kind == Kind::pull ? ZMQ_RCVHWM : ZMQ_SNDHWM, settings.queue);
  set_option(socket_.get(), ZMQ_MAXMSGSIZE, settings.most_part_bytes);
  set_option(socket_.get(), ZMQ_LINGER, static_cast<int>(settings.linger.count()));
  if (settings.keepalive.count() > 0) {
    constexpr int kProbes = 3;
    const int interval_s = std::max(1, static_cast<int>(settings.keepalive.count()) / (kProbes + 1));
    set_option(socket_.get(), ZMQ_TCP_KEEPALIVE, 1);
    set_option(socket_.get(), ZMQ_TCP_KEEPALIVE_CNT, kProbes);
    set_option(socket_.get(), ZMQ_TCP_KEEPALIVE_IDLE, interval_s);
    set_option(socket_.get(), ZMQ_TCP_KEEPALIVE_INTVL, interval_s);
  }
  if (!settings.events) return;
  constexpr const char* kEvents = "inproc://events";
  monitor_.reset(zmq().socket(context_.get(), ZMQ_PAIR));
  expect(monitor_ != nullptr, "make a socket");
  // With a limit, the I/O thread would stop once that many events were unread.
  set_option(monitor_.get(), ZMQ_RCVHWM, 0);
  set_option(monitor_.get(), ZMQ_LINGER, 0);
  constexpr int kWanted = ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_CONNECT_RETRIED;
  expect(zmq().socket_monitor(socket_.get(), kEvents, kWanted) == 0 &&
             zmq().connect(monitor_.get(), kEvents) == 0,
         "watch a socket");
}

// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has loaded the library
Socket::~Socket() {
  // An event with nobody to take it would stop the I/O thread, and so the context could never end.
  if (monitor_) zmq().socket_monitor(socket_.get(), nullptr, 0);
}

void Socket::connect(const std::string& address) {
  // Only where it is needed, since a name would else be tried at its IPv6 address alone.
  set_option(socket_.get(), ZMQ_IPV6, address.find('[') != std::string::npos ? 1 : 0);
  expect(uninterrupted([&] { return zmq().connect(socket_.get(), address.c_str()); }) == 0, "connect to ",
         address);
}

void Socket::disconnect(const std::string& address) {
  // It fails if libzmq has given the address up already, which is as good.
  uninterrupted([&] { return zmq().disconnect(socket_.get(), address.c_str()); });
}

std::string Socket::bind(const std::string& address) {
  set_option(socket_.get(), ZMQ_IPV6, address.find('[') != std::string::npos ? 1 : 0);
  expect(uninterrupted([&] { return zmq().bind(socket_.get(), address.c_str()); }) == 0, "listen on ",
         address);
  std::array<char, 256> bound{};
  std::size_t length = bound.size();
  expect(zmq().getsockopt(socket_.get(), ZMQ_LAST_ENDPOINT, bound.data(), &length) == 0, "name ", address);
  return bound.data();
}

bool Socket::send(std::span<const std::byte> part, bool more, std::chrono::milliseconds patience) {
  set_option(socket_.get(), ZMQ_SNDTIMEO, static_cast<int>(patience.count()));
  const int flags = more ? ZMQ_SNDMORE : 0;
  if (uninterrupted([&] { return zmq().send(socket_.get(), part.data(), part.size(), flags); }) >= 0)
    return true;
  expect(errno == EAGAIN, "send");
  return false;
}

bool Socket::receive(Part& part) {
  if (uninterrupted([&] { return zmq().msg_recv(&part.message_, socket_.get(), ZMQ_DONTWAIT); }) >= 0)
    return true;
  expect(errno == EAGAIN, "receive");
  return false;
}

std::optional<Socket::Event> Socket::next_event() {
  // An event is two parts: its number with a value, and then the address.
  std::uint16_t number = 0;
  const auto take = [&](std::size_t bytes) {
    return uninterrupted([&] { return zmq().recv(monitor_.get(), &number, bytes, ZMQ_DONTWAIT); }) >= 0;
  };
  if (!take(sizeof number)) return std::nullopt;
  take(0);
  if (number == ZMQ_EVENT_CONNECT_RETRIED) return Event::dialing;
  return number == ZMQ_EVENT_DISCONNECTED ? Event::disconnected : Event::connected;
}

int Socket::descriptor() const {
  int descriptor = -1;
  std::size_t length = sizeof descriptor;
  expect(zmq().getsockopt(socket_.get(), ZMQ_FD, &descriptor, &length) == 0, "give a socket's descriptor");
  return descriptor;
}

}  // namespace framewire::zeromq
