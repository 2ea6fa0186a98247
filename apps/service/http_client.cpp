#include "apps/service/http_client.h"

#include "pipeline/transport/link/tcp/socket.h"

namespace framewire {
namespace {

/// With its headers and body.
constexpr std::size_t kMaxRequestBytes = 16 * kKiB;
/// How long a client may keep us waiting, in all. The time that an answer takes to make is not counted.
constexpr std::chrono::seconds kClientTime(5);
/// For poll(), which reports a connection's end unasked.
constexpr short kOnlyItsEnd = 0;

}  // namespace

void HttpClient::cut_off() const { ::shutdown(socket_.get(), SHUT_RDWR); }

bool HttpClient::is_writable() const {
  return waited_ < kClientTime && !is_ready(socket_.get(), kOnlyItsEnd);
}

bool HttpClient::rest(Duration time) {
  SleepPlan plan;
  plan.watch(socket_.get(), kOnlyItsEnd);
  plan.no_later_than(Clock::now() + time);
  state_ = State::resting;
  const bool ended = plan.wait();
  state_ = State::working;
  return !ended;
}

bool HttpClient::await(short events) {
  const TimePoint start = Clock::now();
  SleepPlan plan;
  plan.watch(socket_.get(), events);
  plan.no_later_than(start + kClientTime - waited_);
  state_ = State::stalled;
  plan.wait();
  state_ = State::working;
  waited_ += Clock::now() - start;
  return waited_ < kClientTime;
}

ssize_t HttpClient::read(char* bytes, std::size_t size) try {
  while (taken_ == request_.size()) {
    if (request_.size() == kMaxRequestBytes) return -1;
    std::string piece(kMaxRequestBytes - request_.size(), '\0');
    const std::size_t count = receive_some(socket_.get(), std::as_writable_bytes(std::span(piece)));
    request_.append(piece, 0, count);
    if (count == 0 && !await(POLLIN)) return -1;
  }
  const std::size_t count = request_.copy(bytes, size, taken_);
  taken_ += count;
  return static_cast<ssize_t>(count);
} catch (const LinkLost&) {
  return -1;
}

ssize_t HttpClient::write(const char* bytes, std::size_t size) try {
  for (auto rest = std::as_bytes(std::span(bytes, size)); !rest.empty();) {
    rest = rest.subspan(send_some(socket_.get(), rest));
    if (!rest.empty() && !await(POLLOUT)) return -1;
  }
  return static_cast<ssize_t>(size);
} catch (const LinkLost&) {
  return -1;
}

void HttpClient::get_remote_ip_and_port(std::string& ip, int& /*port*/) const {
  if (SocketAddress peer; ::getpeername(socket_.get(), peer.get(), &peer.length) == 0)
    ip = host_of(*peer.get());
}

}  // namespace framewire
