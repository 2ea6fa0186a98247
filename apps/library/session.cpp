#include "apps/library/session.h"

#include <fmt/core.h>

#include <csignal>

#include "config/loader/load_config.h"
#include "config/loader/overrides.h"
#include "config/loader/settings.h"
#include "pipeline/base/core/text.h"
#include "stages/builtin_steps.h"

namespace framewire {
namespace {

constexpr std::chrono::seconds kLongestUnattendedDrain(10);

const Registry& library_steps() {
  // Never destroyed, since a stream may still run when the program exits.
  static const auto* const registry = new Registry(builtin_steps());
  return *registry;
}

PipelineConfig read_programs_config(const Config& config) try {
  std::vector<std::string> overrides;
  for (const auto& [key, value] : config.keys) overrides.push_back(fmt::format("{}={}", key, value));
  return config.yaml ? parse_config(*config.yaml, config.path, library_steps(), overrides)
                     : load_config(config.path, library_steps(), overrides);
} catch (const ConfigError& error) {
  constexpr std::string_view kFlag = "--set ";
  std::vector<std::string> lines = error.lines;
  for (std::string& line : lines) line.erase(0, line.starts_with(kFlag) ? kFlag.size() : 0);
  throw ConfigError(lines);
}

void expect_step(const PipelineConfig& config, const char* type, bool wanted, const char* user) {
  const auto found =
      std::ranges::count_if(config.steps, [&](const StepConfig& step) { return step.type->name() == type; });
  if (found == (wanted ? 1 : 0)) return;
  throw InputError(wanted ? fmt::format("a {} needs one '{}' step, and '{}' has {}", user, type,
                                        config.file.string(), found)
                          : fmt::format("'{}' has a '{}' step, which only a {} serves; use one, or remove it",
                                        config.file.string(), type, user));
}

/// The threads that it starts inherit this, so the program's handlers run on its own.
void leave_signals_to_the_program() {
  sigset_t all;
  sigfillset(&all);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGPROF}) sigdelset(&all, fault);
  ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
}

bool declares(const std::vector<Key>& keys, const std::string& name) {
  return std::ranges::find(keys, name, &Key::name) != keys.end();
}

}  // namespace

Session::Session(const Config& config, Use use, std::optional<Duration> duration)
    : use_(use), config_(read_programs_config(config)) {
  expect_step(config_, Inlet::kStepType, use == Use::sender, "Sender");
  expect_step(config_, Outlet::kStepType, use == Use::receiver, "Receiver");
  // Work that waits behind a doorbell would hold up each of the program's calls that synchronises the GPU.
  if (config_.settings.dispatch == Dispatch::automatic) config_.settings.dispatch = Dispatch::poll;
  process_.scope().put(Inlet::kStepType, inlet_);
  process_.scope().put(Outlet::kStepType, outlet_);
  start(duration);
}

void Session::start(std::optional<Duration> duration) {
  const auto ready = std::make_shared<std::promise<bool>>();
  std::future<bool> became_ready = ready->get_future();
  const auto ended = std::make_shared<std::promise<Report>>();
  report_ = ended->get_future();
  thread_ = start_thread("framewire", [this, duration, ready, ended] {
    leave_signals_to_the_program();
    bool was_ready = false;
    const auto on_ready = [&] { ready->set_value(was_ready = true); };
    Report report = run_stream(
        config_, control_,
        {.duration = duration, .process = &process_, .on_ready = on_ready, .live_keys = &live_keys_});
    inlet_->end();
    outlet_->end();
    ended->set_value(std::move(report));
    if (!was_ready) ready->set_value(false);
  });
  if (!became_ready.get()) throw_if_failed();
}

Session::~Session() {
  const bool unwinding = std::uncaught_exceptions() > exceptions_at_start_;
  if (unwinding && use_ == Use::receiver && !receiver_is_closed)
    abort("the receiving program has ended by an exception");
  interrupt(unwinding ? "the program has ended by an exception" : "");
  if (!wait_until(Clock::now() + kLongestUnattendedDrain)) abort("the program has left the stream behind");
}

void Session::stop() {
  control_.stop();
  outlet_->close(Outlet::Ending::closed);
}

void Session::interrupt(const std::string& why_broken_off) {
  control_.interrupt(why_broken_off);
  outlet_->close(Outlet::Ending::interrupted);
}

void Session::abort(const std::string& reason) {
  control_.halt_with({reason});
  outlet_->close(Outlet::Ending::failed);
}

std::future<std::uint64_t> Session::change(const Keys& keys) {
  std::vector<NewValue> values;
  Problems problems;
  for (const auto& [name, text] : keys) {
    const std::size_t dot = name.find('.');
    if (dot == std::string::npos) throw InputError(fmt::format("write '{}' as STEP.KEY", name));
    Node value = value_of_override(text, {name, 0, 0, {}}, problems);
    const std::string written = value.kind == Node::Kind::scalar ? value.text : text;
    values.push_back({name.substr(0, dot), name.substr(dot + 1), std::move(value), written});
  }
  problems.throw_if_any();
  return live_keys_.change(std::move(values));
}

bool Session::wait_until(TimePoint time) const {
  return report_.wait_until(time) == std::future_status::ready;
}

void Session::throw_if_failed() const {
  if (report().outcome.status == Status::failed) report().outcome.failure.raise();
}

Config config_of_steps(const std::vector<std::string>& types, const Keys& keys) {
  Config config = Config::text(fmt::format("pipeline: [{{type: {}}}]", join(types, "}, {type: ")));
  config.path = "arguments";
  for (const auto& [key, value] : keys) {
    const std::string& name = key;
    const auto owner = std::ranges::find_if(
        types, [&](const std::string& type) { return declares(library_steps().find(type)->keys(), name); });
    if (owner != types.end()) {
      config.keys[*owner + "." + key] = value;
    } else if (key.find('.') != std::string::npos || declares(settings_keys(), key)) {
      config.keys[key] = value;
    } else {
      std::vector<std::string> known;
      for (const std::string& type : types) {
        for (const Key& one : library_steps().find(type)->keys()) known.push_back(one.name);
      }
      for (const Key& one : settings_keys()) known.push_back(one.name);
      throw InputError(fmt::format("unknown key '{}'; {}", key, suggestion(key, known)));
    }
  }
  return config;
}

TimePoint deadline_after(Timeout timeout) {
  constexpr std::chrono::years kNever(100);
  return Clock::now() + std::min<Timeout>(timeout, kNever);
}

}  // namespace framewire
