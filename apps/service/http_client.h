#pragma once

#include <httplib.h>

#include <atomic>
#include <string>

#include "pipeline/base/core/clock.h"
#include "pipeline/base/core/unique_fd.h"

namespace framewire {

/// One connection, as the library reads and writes it. The library's own stream limits only each single wait,
/// and no size, so a client that drips could hold it for ever.
class HttpClient final : public httplib::Stream {
 public:
  enum class State : std::uint8_t { working, stalled, resting };

  explicit HttpClient(UniqueFd socket) : socket_(std::move(socket)) {}

  /// Any thread may call these two. Once it is cut off, every wait ends at once.
  State state() const { return state_; }
  void cut_off() const;

  /// Sleeps while an answer is not ready. Returns false if the client has been cut off.
  bool rest(Duration time);

  bool is_readable() const override { return is_writable(); }
  bool is_writable() const override;
  ssize_t read(char* bytes, std::size_t size) override;
  ssize_t write(const char* bytes, std::size_t size) override;
  void get_remote_ip_and_port(std::string& ip, int& port) const override;
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  /// Not the real one: the library refuses any that select() could not take.
  socket_t socket() const override { return 0; }

 private:
  /// Returns false once the client has used up its time.
  bool await(short events);

  UniqueFd socket_;
  std::atomic<State> state_{State::working};
  /// All of the request so far, and how much of that the library has read.
  std::string request_;
  std::size_t taken_ = 0;
  Duration waited_{};
};

}  // namespace framewire
