#pragma once

#include <unistd.h>

#include <future>

#include "framewire/framewire.h"
#include "pipeline/engine/run_stream.h"
#include "stages/program/inlet.h"
#include "stages/program/outlet.h"

namespace framewire {

/// One stream, run for a program on a thread of its own.
class Session {
 public:
  enum class Use : std::uint8_t { plain_run, sender, receiver };

  /// Returns once the source is ready. Throws if the stream has failed before that.
  Session(const Config& config, Use use, std::optional<Duration> duration = std::nullopt);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  const PipelineConfig& config() const { return config_; }
  const std::shared_ptr<Inlet>& inlet() const { return inlet_; }
  const std::shared_ptr<Outlet>& outlet() const { return outlet_; }

  void stop();
  void interrupt(const std::string& why_broken_off = {});
  void abort(const std::string& reason);
  std::future<std::uint64_t> change(const Keys& keys);
  bool wait_until(TimePoint time) const;
  /// Waits for the end.
  const Report& report() const { return report_.get(); }
  void throw_if_failed() const;

  /// Whether this is a copy that fork() has made, without the threads.
  bool is_inherited() const { return ::getpid() != process_id_; }

  std::atomic<bool> receiver_is_closed{false};

 private:
  void start(std::optional<Duration> duration);

  pid_t process_id_ = ::getpid();
  int exceptions_at_start_ = std::uncaught_exceptions();
  Use use_;
  PipelineConfig config_;
  std::shared_ptr<Inlet> inlet_ = std::make_shared<Inlet>();
  std::shared_ptr<Outlet> outlet_ = std::make_shared<Outlet>();
  RunControl control_;
  LiveKeys live_keys_;
  Process process_;
  std::shared_future<Report> report_;
  std::jthread thread_;
};

/// A config of just those steps. Each of `keys` that has no step's name gets that of the first to declare it.
Config config_of_steps(const std::vector<std::string>& types, const Keys& keys);

TimePoint deadline_after(Timeout timeout);

}  // namespace framewire
