#pragma once

#include <list>
#include <memory>
#include <string>
#include <thread>

#include "apps/service/http_routes.h"
#include "pipeline/core/waker.h"

namespace framewire {

/// Answers HTTP requests for as long as it lives, on one thread.
///
/// It keeps the sockets to itself, since the library's server gives each client a thread and any amount of
/// memory and time.
class HttpServer {
 public:
  /// `address` is HOST:PORT. Throws if it cannot listen there.
  HttpServer(const std::string& address, HttpHandler handler);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

 private:
  struct Client {
    UniqueFd socket;
    TimePoint deadline;
    std::string request{};
    /// When its request was complete.
    std::optional<TimePoint> asked{};
    std::string unsent{};
  };

  void run() noexcept;
  /// Returns false if it could not, and has to be left alone for a while.
  bool accept_clients();
  /// Returns whether the client is done with.
  bool serve(Client& client) const;

  HttpHandler handler_;
  UniqueFd listener_;
  std::list<Client> clients_;
  Waker waker_;
  std::atomic<bool> closing_{false};
  std::jthread thread_;
};

}  // namespace framewire
