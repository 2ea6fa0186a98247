#include "apps/service/http_routes.h"

#include <httplib.h>

#include "apps/page/page_files.h"
#include "apps/service/health.h"
#include "apps/service/http_status.h"
#include "apps/service/preview_request.h"
#include "apps/service/status_page.h"

namespace framewire {
namespace {

using httplib::Request;
using httplib::Response;

/// Whatever a stream's text holds, the page runs and loads nothing but its own files.
constexpr const char* kContentPolicy = "default-src 'self'; base-uri 'none'; form-action 'none'";

/// A request and its response, in memory.
class Exchange final : public httplib::Stream {
 public:
  explicit Exchange(std::string_view request) : request_(request) {}

  bool is_readable() const override { return true; }
  bool is_writable() const override { return true; }
  ssize_t read(char* bytes, std::size_t size) override {
    const std::size_t count = request_.copy(bytes, size);
    request_.remove_prefix(count);
    return static_cast<ssize_t>(count);
  }
  ssize_t write(const char* bytes, std::size_t size) override {
    response.append(bytes, size);
    return static_cast<ssize_t>(size);
  }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  socket_t socket() const override { return 0; }

  std::string response;

 private:
  std::string_view request_;
};

void answer_plainly(Response& response, bool good, const std::string& text) {
  response.status = good ? kHttpOk : kHttpUnavailable;
  response.set_content(text + "\n", "text/plain");
}

/// The library would rather use Brotli, at its slowest setting.
void accept_only_gzip(Request& request) {
  const bool takes_gzip = request.get_header_value("Accept-Encoding").find("gzip") != std::string::npos;
  request.headers.erase("Accept-Encoding");
  if (takes_gzip) request.set_header("Accept-Encoding", "gzip");
}

class Routes final : httplib::Server {
 public:
  Routes(const StatusBoard& board, const Monitor& monitor, PreviewDesk& previews) {
    set_pre_routing_handler([](const Request& request, Response& response) {
      // Ranges can ask for one page thousands of times over.
      const bool plain = (request.method == "GET" || request.method == "HEAD") && request.ranges.size() <= 1;
      if (!plain) response.status = kHttpNotAllowed;
      return plain ? HandlerResponse::Unhandled : HandlerResponse::Handled;
    });
    set_default_headers({{"X-Content-Type-Options", "nosniff"},
                         {"Cache-Control", "no-store"},
                         {"Content-Security-Policy", kContentPolicy}});
    for (const PageFile& file : page_files()) {
      Get(file.name == "index.html" ? "/" : "/page/" + std::string(file.name),
          [&file](const Request& /*request*/, Response& response) {
            response.set_content(file.text.data(), file.text.size(), media_type_of(file));
          });
    }
    Get("/preview.png", [this, &board, &previews](const Request& request, Response& response) {
      const auto answer = answer_preview(request.params, *board.snapshot().outline, previews, asked_);
      is_ready_ = answer.has_value();
      if (!answer) return;
      response.status = answer->status;
      response.set_content(answer->body,
                           answer->status == kHttpOk ? "image/png" : "text/plain; charset=utf-8");
    });
    Get("/history", [&monitor](const Request& /*request*/, Response& response) {
      response.set_content(history_json(monitor.history()), "application/json");
    });
    Get("/metrics", [&board](const Request& /*request*/, Response& response) {
      response.set_content(metrics_text(board.snapshot()), "text/plain; version=0.0.4; charset=utf-8");
    });
    Get("/status", [&board, &monitor, start = Clock::now()](const Request& /*request*/, Response& response) {
      const StatusBoard::Snapshot now = board.snapshot();
      response.set_content(status_json(now, monitor.pace(), state_of(now), to_seconds(Clock::now() - start)),
                           "application/json");
    });
    Get("/healthz", [&board](const Request& /*request*/, Response& response) {
      const bool healthy = is_healthy(board);
      answer_plainly(response, healthy, healthy ? "ok" : "the engine is stuck");
    });
    Get("/readyz", [&board](const Request& /*request*/, Response& response) {
      const std::string state = state_of(board.snapshot());
      answer_plainly(response, state == "waiting" || state == "streaming", state);
    });
  }

  std::optional<std::string> answer(const std::string& request, TimePoint asked) {
    asked_ = asked;
    is_ready_ = true;
    Exchange exchange(request);
    bool closed = false;
    process_request(exchange, /*close_connection=*/true, closed, accept_only_gzip);
    return is_ready_ ? std::optional(std::move(exchange.response)) : std::nullopt;
  }

 private:
  /// Of the request that is being answered.
  TimePoint asked_;
  bool is_ready_ = true;
};

}  // namespace

HttpHandler make_http_handler(const StatusBoard& board, const Monitor& monitor, PreviewDesk& previews) {
  return [routes = std::make_shared<Routes>(board, monitor, previews)](
             const std::string& request, TimePoint asked) { return routes->answer(request, asked); };
}

}  // namespace framewire
