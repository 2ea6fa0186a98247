#include <nlohmann/json.hpp>

#include "apps/library/session.h"

namespace framewire {

Run::Run(const Config& config, std::optional<Timeout> duration)
    : Run(std::make_unique<Session>(config, Session::Use::plain_run, duration)) {}
Run::Run(std::unique_ptr<Session> session) : session_(std::move(session)) {}
Run::Run(Run&&) noexcept = default;
Run& Run::operator=(Run&&) noexcept = default;
Run::~Run() {
  // The stream is the parent's, and would never end here.
  if (session_ && session_->is_inherited()) std::ignore = session_.release();
}

Session& Run::session() const {
  if (!session_) throw InputError("this stream was moved to another object; use that one");
  if (session_->is_inherited())
    throw InputError("this stream belongs to the parent process; make one after the fork");
  return *session_;
}

void Run::interrupt() { session().interrupt(); }
void Run::break_off(const std::string& reason) {
  session().interrupt(reason.empty() ? "it was broken off" : reason);
}
void Run::abort(const std::string& reason) { session().abort(reason); }
std::future<std::uint64_t> Run::change(const Keys& keys) { return session().change(keys); }
bool Run::wait_for(Timeout timeout) const { return session().wait_until(deadline_after(timeout)); }

Summary Run::finish() const {
  session().throw_if_failed();
  return summary();
}

Summary Run::summary() const {
  const Report& report = session().report();
  const Ledger& frames = report.frames;
  return {name_of(report.outcome.status),
          frames.offered(),
          frames.completed(),
          frames.dropped(),
          frames.in_flight(),
          to_text(to_json(report))};
}

}  // namespace framewire
