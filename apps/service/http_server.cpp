#include "apps/service/http_server.h"

#include "pipeline/core/log.h"
#include "pipeline/link/tcp/socket.h"
#include "pipeline/link/tcp/tcp_connect.h"

namespace framewire {
namespace {

constexpr std::size_t kMaxClients = 128;
constexpr std::size_t kMaxRequestBytes = 16 * kKiB;
constexpr std::chrono::seconds kClientTime(5);
/// For an answer that was not ready.
constexpr std::chrono::milliseconds kAskAgainAfter(10);

Address http_address(const std::string& text) try {
  Address address = Address::parse(text);
  if (address.scheme == Scheme::automatic) return address;
  throw InputError("it has a scheme");
} catch (const InputError&) {
  throw InputError(fmt::format("--http takes HOST:PORT, such as 127.0.0.1:9471, not '{}'", text));
}

}  // namespace

HttpServer::HttpServer(const std::string& address, HttpHandler handler) : handler_(std::move(handler)) {
  LinkOptions options;
  options.address = http_address(address);
  listener_ = bind_tcp(options);
  log::info("serving the live page, /metrics and /status on http://{}{}", to_string(options.address),
            is_loopback(*resolve(options.address).front().get()) ? "" : ", to anyone who can reach it");
  thread_ = start_thread("http", [this] { run(); });
}

HttpServer::~HttpServer() {
  closing_ = true;
  waker_.wake();
}

void HttpServer::run() noexcept {
  while (!closing_) {
    SleepPlan plan;
    accept_clients() ? plan.watch(listener_.get())
                     : plan.no_later_than(Clock::now() + std::chrono::milliseconds(100));
    clients_.remove_if([this](Client& client) { return serve(client); });
    for (const Client& client : clients_) {
      if (client.asked && client.unsent.empty()) {
        plan.no_later_than(Clock::now() + kAskAgainAfter);
      } else {
        plan.watch(client.socket.get(), client.asked ? POLLOUT : POLLIN);
      }
      plan.no_later_than(client.deadline);
    }
    waker_.sleep(std::move(plan));
  }
}

bool HttpServer::accept_clients() {
  for (std::size_t i = 0; i < kMaxClients / 2; ++i) {
    UniqueFd socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket) return errno != EMFILE && errno != ENFILE;
    if (clients_.size() == kMaxClients) clients_.pop_front();
    clients_.push_back({std::move(socket), Clock::now() + kClientTime});
  }
  return true;
}

bool HttpServer::serve(Client& client) const try {
  if (!client.asked) {
    std::string piece(kMaxRequestBytes - client.request.size(), '\0');
    client.request.append(piece, 0,
                          receive_some(client.socket.get(), std::as_writable_bytes(std::span(piece))));
    if (client.request.find("\r\n\r\n") == std::string::npos)
      return client.request.size() == kMaxRequestBytes || Clock::now() >= client.deadline;
    client.asked = Clock::now();
  }
  if (client.unsent.empty()) {
    std::optional<std::string> response = handler_(client.request, *client.asked);
    if (!response) return Clock::now() >= client.deadline;
    client.unsent = std::move(*response);
  }
  client.unsent.erase(0, send_some(client.socket.get(), std::as_bytes(std::span(client.unsent))));
  return client.unsent.empty() || Clock::now() >= client.deadline;
} catch (const std::exception&) {
  return true;
}

}  // namespace framewire
