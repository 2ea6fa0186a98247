// The notification protocol is one datagram, so the program does not depend on libsystemd for it.
#include "apps/service/systemd.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <condition_variable>

#include "apps/service/health.h"
#include "pipeline/base/core/text.h"

namespace framewire {
namespace {

std::string from_environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::optional<Duration> watchdog_period() {
  const auto microseconds = parse_integer(from_environment("WATCHDOG_USEC"));
  const bool is_ours = parse_integer(from_environment("WATCHDOG_PID")).value_or(::getpid()) == ::getpid();
  if (!microseconds || *microseconds <= 0 || !is_ours) return std::nullopt;
  return std::chrono::microseconds(std::min<std::int64_t>(*microseconds, INT32_MAX));
}

std::string status_lines(const StatusBoard::Snapshot& now) {
  const std::string state = state_of(now);
  return fmt::format("STATUS={}; {} frames completed, {} dropped\n{}", state, now.totals.settled.completed,
                     now.totals.settled.total() - now.totals.settled.completed,
                     state == "draining" ? "STOPPING=1\n" : "");
}

}  // namespace

void notify_systemd(const std::string& lines) {
  std::string path = from_environment("NOTIFY_SOCKET");
  sockaddr_un address{AF_UNIX, {}};
  if (path.empty() || path.size() >= sizeof address.sun_path) return;
  if (path.front() == '@') path.front() = '\0';
  path.copy(static_cast<char*>(address.sun_path), path.size());
  const UniqueFd socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ::sendto(socket.get(), lines.data(), lines.size(), MSG_NOSIGNAL | MSG_DONTWAIT,
           reinterpret_cast<const sockaddr*>(&address),
           static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size()));
}

std::jthread start_reporting_to_systemd(const StatusBoard& board) {
  if (from_environment("NOTIFY_SOCKET").empty()) return {};
  return std::jthread([&board, watchdog = watchdog_period()](const std::stop_token& stop) {
    const Duration interval =
        std::min<Duration>(std::chrono::seconds(1), watchdog.value_or(Duration::max()) / 3);
    std::mutex mutex;
    std::unique_lock lock(mutex);
    while (!std::condition_variable_any().wait_for(lock, stop, interval,
                                                   [&] { return stop.stop_requested(); })) {
      notify_systemd(status_lines(board.snapshot()) + (watchdog && is_healthy(board) ? "WATCHDOG=1\n" : ""));
    }
  });
}

}  // namespace framewire
