#include "apps/process/signals.h"

#include <csignal>
#include <set>

#include "pipeline/base/core/log.h"
#include "pipeline/base/core/threads.h"

namespace framewire {
namespace {

constexpr int kSignalExitBase = 128;
/// timeout(1) and service managers signal the process and then its group, which is one request and not two.
constexpr std::chrono::milliseconds kEcho(250);

struct Watch {
  std::mutex mutex;
  std::set<RunControl*> controls;
  int signals = 0;
  TimePoint last_signal;
};

Watch& watch() {
  // Never destroyed, since the thread that waits for signals outlives main().
  static auto* const instance = new Watch;  // NOLINT(cppcoreguidelines-owning-memory)
  return *instance;
}

void react(int signal) {
  const std::scoped_lock lock(watch().mutex);
  if (watch().signals > 0 && Clock::now() - watch().last_signal < kEcho) return;
  watch().last_signal = Clock::now();
  const int count = ++watch().signals;
  if (count > 2 || (count == 2 && watch().controls.empty())) ::_exit(kSignalExitBase + signal);
  if (count == 1) log::info("stopping once the frames under way are done; a second signal gives them up");
  if (count == 2) log::info("giving them up; if a step or a sink is stuck, a third signal ends the process");
  for (RunControl* control : watch().controls) {
    count == 1 ? control->interrupt() : control->halt_with({"a second signal cut the stream short"});
  }
}

}  // namespace

void handle_signals() {
  // A closed pipe and a file-size limit are then ordinary write errors, and end in a report.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGINT);
  sigaddset(&set, SIGTERM);
  // A terminal that closes should not cost the recording; under nohup it should change nothing.
  if (struct sigaction hang_up{};
      ::sigaction(SIGHUP, nullptr, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN)
    sigaddset(&set, SIGHUP);
  ::pthread_sigmask(SIG_BLOCK, &set, nullptr);
  start_thread("signals", [set] {
    for (int signal = 0; ::sigwait(&set, &signal) == 0;) react(signal);
  }).detach();
}

bool interrupted() {
  const std::scoped_lock lock(watch().mutex);
  return watch().signals > 0;
}

SignalScope::SignalScope(RunControl& control) : control_(control) {
  const std::scoped_lock lock(watch().mutex);
  watch().controls.insert(&control);
  if (watch().signals > 0) control.interrupt();
}

SignalScope::~SignalScope() {
  const std::scoped_lock lock(watch().mutex);
  watch().controls.erase(&control_);
}

}  // namespace framewire
