#pragma once

#include <functional>
#include <memory>

#include "pipeline/base/core/clock.h"
#include "pipeline/transport/link/address.h"

namespace httplib {
class Server;
}

namespace framewire {

/// Runs cpp-httplib's server for as long as it lives. Each client has a thread, for one request, and is
/// bounded in memory and in how long it may stall. When there are too many, one that stalls gives way.
class HttpServer {
 public:
  /// Throws if it cannot listen there. `add_routes` is called before the first client is taken.
  HttpServer(const Address& address, const std::function<void(httplib::Server&)>& add_routes);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  /// The only way for a handler or a content provider to wait, since others would delay the server's end.
  /// Returns false if its client has been cut off, and it must return.
  static bool rest(Duration time);

 private:
  class Bounded;
  std::unique_ptr<Bounded> server_;
};

}  // namespace framewire
