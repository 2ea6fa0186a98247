#include "apps/library/session.h"

namespace framewire {
namespace {

Config config_for_receiving(const std::string& address, Keys keys) {
  keys["listen"] = address;
  return config_of_steps({"receive", Outlet::kStepType}, keys);
}

}  // namespace

Frame::Frame(std::shared_ptr<Outlet> outlet, std::uint32_t slot)
    : Loan({outlet, &outlet->ring()}, slot), outlet_(std::move(outlet)) {}

Frame& Frame::operator=(Frame&& other) noexcept {
  release();
  outlet_ = std::move(other.outlet_);
  stamp_ = std::move(other.stamp_);
  Loan::operator=(std::move(other));
  return *this;
}

TableView Frame::table() const {
  if (!format().is_table()) throw InputError("these frames are arrays, not tables; use as()");
  return {format(), memory()};
}

void Frame::mark_unfinished() noexcept {
  if (slot_) outlet_->doubt(*slot_);
}

void Frame::release() noexcept {
  if (std::uncaught_exceptions() > 0) mark_unfinished();
  if (const auto slot = std::exchange(slot_, std::nullopt)) outlet_->give_back(*slot, streams_);
}

Receiver::Receiver(const std::string& address, const Keys& keys)
    : Receiver(config_for_receiving(address, keys)) {}

Receiver::Receiver(const Config& config) : Run(std::make_unique<Session>(config, Session::Use::receiver)) {}

std::optional<Frame> Receiver::next() {
  std::optional<Frame> frame = next_within(Timeout::max());
  if (!frame) session().throw_if_failed();
  return frame;
}

std::optional<Frame> Receiver::next_within(Timeout timeout) {
  if (session().receiver_is_closed)
    throw InputError("this receiver is closed; make another for a new stream");
  auto loan = session().outlet()->borrow(deadline_after(timeout));
  if (!loan) return std::nullopt;
  Frame frame(session().outlet(), loan->slot);
  frame.stamp_ = std::move(loan->stamp);
  return frame;
}

bool Receiver::ended() const { return session().outlet()->ended(); }
bool Receiver::stalled() const { return session().outlet()->stalled(); }

void Receiver::end() {
  session().receiver_is_closed = true;
  session().stop();
}

Summary Receiver::close() {
  end();
  return finish();
}

}  // namespace framewire
