#include "apps/judge/serve.h"

#include "apps/judge/sender_listener.h"
#include "apps/link_trials/authentication.h"
#include "apps/link_trials/peer.h"
#include "apps/process/signals.h"
#include "pipeline/base/core/log.h"

namespace framewire::judge {
namespace {

/// `doctor` logs only errors by default, and whoever waits for a sender has to learn that it was turned away.
class WarningsShown {
 public:
  WarningsShown() {
    if (were_hidden_) log::set_level(log::Level::warning);
  }
  WarningsShown(const WarningsShown&) = delete;
  WarningsShown& operator=(const WarningsShown&) = delete;
  ~WarningsShown() {
    if (were_hidden_) log::set_level(log::Level::error);
  }

 private:
  bool were_hidden_ = !log::is_logged(log::Level::warning);
};

/// Waits for a sender, which it judges, or for a doctor's connection. Its ports are free again on return,
/// since the trials' links use the channel's.
std::variant<std::monostate, Judgement, UniqueFd> await_caller(const Address& address,
                                                               const trials::Access& access,
                                                               bool judges_any) {
  const WarningsShown warnings;
  std::optional<SenderListener> senders;
  try {
    if (address.scheme != Scheme::shm) senders.emplace(access.options_at(address), judges_any);
  } catch (const std::exception& error) {
    // The trials say what is wrong with the address to the other side too.
    log::warning("no sender can connect: {}", error.what());
  }
  trials::AuthenticatingListener doctors(trials::channel_options(address, access));
  RunControl control;
  const auto waker = control.make_waker();
  const SignalScope signals(control);
  while (!control.stopping()) {
    SleepPlan plan;
    if (UniqueFd socket = doctors.poll(plan)) return socket;
    if (auto judgement = senders ? senders->poll(plan, control) : std::nullopt) return std::move(*judgement);
    waker->sleep(std::move(plan));
  }
  return {};
}

}  // namespace

std::optional<Judgement> judge_or_serve_trials(const Address& address, const trials::Access& access,
                                               bool judges_any) {
  auto caller = await_caller(address, access, judges_any);
  if (auto* judgement = std::get_if<Judgement>(&caller)) return std::move(*judgement);
  try {
    if (auto* socket = std::get_if<UniqueFd>(&caller))
      trials::serve_trials(address, access, trials::Channel(std::move(*socket)));
  } catch (const RunError&) {
    if (!interrupted()) throw;
  }
  return std::nullopt;
}

}  // namespace framewire::judge
