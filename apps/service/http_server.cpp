#include "apps/service/http_server.h"

#include <fcntl.h>

#include <list>

#include "apps/service/http_client.h"
#include "pipeline/base/core/log.h"
#include "pipeline/base/core/threads.h"
#include "pipeline/transport/link/accepting.h"
#include "pipeline/transport/link/tcp/socket.h"
#include "pipeline/transport/link/tcp/tcp_connect.h"

namespace framewire {
namespace {

constexpr std::size_t kMaxClients = 128;
/// A client's request may come this long after its connection without its counting as stalled.
constexpr std::chrono::milliseconds kTimeToSpeak(20);

thread_local HttpClient* this_threads_client = nullptr;

/// The library's pool would queue any number of sockets behind a few that stall. This hands each over at
/// once.
class NoQueue final : public httplib::TaskQueue {
 public:
  /// void or bool, by the library's version.
  using Queued = decltype(std::declval<httplib::TaskQueue&>().enqueue({}));

  Queued enqueue(std::function<void()> task) override {
    task();
    return static_cast<Queued>(true);
  }
  void shutdown() override {}
};

/// The library would rather answer in Brotli, at its slowest setting, and would unpack a body to any size.
void limit_encodings(httplib::Request& request) {
  const bool takes_gzip = request.get_header_value("Accept-Encoding").find("gzip") != std::string::npos;
  request.headers.erase("Accept-Encoding");
  request.headers.erase("Content-Encoding");
  if (takes_gzip) request.set_header("Accept-Encoding", "gzip");
}

/// The library's own bind shares a port that is taken, and has a backlog of five.
UniqueFd bind_http(const Address& address) {
  LinkOptions options;
  options.address = address;
  UniqueFd listener = bind_tcp(options);
  make_blocking(listener.get());
  return listener;
}

}  // namespace

class HttpServer::Bounded final : public httplib::Server {
 public:
  explicit Bounded(const Address& address) : listener_(bind_http(address)) {
    new_task_queue = [] { return new NoQueue; };
  }
  Bounded(const Bounded&) = delete;
  Bounded& operator=(const Bounded&) = delete;

  /// Not by stop(), which does nothing until the library has begun to listen.
  ~Bounded() override {
    closing_ = true;
    svr_sock_ = INVALID_SOCKET;
    ::shutdown(listener_.get(), SHUT_RDWR);
  }

  void start() {
    thread_ = start_thread("http", [this] { run(); });
  }

 private:
  struct Served {
    explicit Served(UniqueFd socket) : client(std::in_place, std::move(socket)) {}

    /// Empty once it has been answered.
    std::optional<HttpClient> client;
    TimePoint came = Clock::now();
    std::jthread thread;
  };

  void run() {
    while (!closing_) {
      // The library closes its socket and returns when accept() fails, so it is lent a copy.
      UniqueFd lent(::fcntl(listener_.get(), F_DUPFD_CLOEXEC, 0));
      svr_sock_ = lent.get();
      if (!closing_ && !listen_after_bind()) lent.release();
      if (!closing_) std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
    const std::scoped_lock lock(mutex_);
    for (const Served& served : served_) {
      if (served.client) served.client->cut_off();
    }
  }

  bool process_and_close_socket(socket_t accepted) override try {
    UniqueFd socket(accepted);
    ::fcntl(accepted, F_SETFD, FD_CLOEXEC);
    std::unique_lock lock(mutex_);
    while (!make_room() && !closing_) answered_.wait_for(lock, kTimeToSpeak / 4);
    std::list<Served> added;
    Served& served = added.emplace_back(std::move(socket));
    served.thread = start_thread("http-client", [this, &served] { answer(served); });
    served_.splice(served_.end(), added);
    return true;
  } catch (const std::exception& error) {
    log::sparingly(fmt::format("--http cannot take a connection: {}", error.what()));
    return false;
  }

  /// Returns whether there is room for a client. If not, it cuts off the one that will be missed least.
  bool make_room() {
    served_.remove_if([](const Served& served) { return !served.client; });
    if (served_.size() < std::min(kMaxClients, descriptors_for_callers())) return true;
    for (const HttpClient::State state : {HttpClient::State::stalled, HttpClient::State::resting}) {
      const auto oldest =
          std::ranges::find(served_, state, [](const Served& served) { return served.client->state(); });
      if (oldest == served_.end()) continue;
      if (Clock::now() - oldest->came >= kTimeToSpeak) oldest->client->cut_off();
      break;
    }
    return false;
  }

  void answer(Served& served) {
    this_threads_client = &*served.client;
    try {
      bool closed = false;
      process_request(*served.client, /*close_connection=*/true, closed, limit_encodings);
    } catch (const std::exception& error) {
      log::sparingly(fmt::format("--http could not answer a request: {}", error.what()));
    }
    const std::scoped_lock lock(mutex_);
    served.client.reset();
    answered_.notify_one();
  }

  UniqueFd listener_;
  std::atomic<bool> closing_{false};
  std::mutex mutex_;
  std::condition_variable answered_;
  /// Oldest first.
  std::list<Served> served_;
  std::jthread thread_;
};

HttpServer::HttpServer(const Address& address, const std::function<void(httplib::Server&)>& add_routes)
    : server_(std::make_unique<Bounded>(address)) {
  add_routes(*server_);
  server_->start();
}

HttpServer::~HttpServer() = default;

bool HttpServer::rest(Duration time) { return this_threads_client->rest(time); }

}  // namespace framewire
