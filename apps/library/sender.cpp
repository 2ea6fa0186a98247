#include <fmt/core.h>

#include "apps/library/session.h"
#include "pipeline/base/core/text.h"

namespace framewire {
namespace {

constexpr const char* kSenderIsClosed = "this sender is closed; make another for a new stream";

Config config_for_sending(const std::string& address, const FrameFormat& format, Keys keys) {
  format.validate();
  keys["shape"] = to_string(format.shape);
  keys["dtype"] = name_of(format.dtype);
  keys["connect"] = address;
  return config_of_steps({Inlet::kStepType, "send"}, keys);
}

[[noreturn]] void explain_end(const Session& session) {
  if (session.inlet()->closed) throw InputError(kSenderIsClosed);
  session.throw_if_failed();
  throw RunError("the stream was stopped, here or by its receiver, and takes no more frames");
}

}  // namespace

Slot::Slot(std::shared_ptr<Inlet> inlet, std::uint32_t slot)
    : Loan({inlet, &inlet->ring()}, slot), inlet_(std::move(inlet)), field_values_(fields().size()) {}

Slot& Slot::operator=(Slot&& other) noexcept {
  give_back();
  inlet_ = std::move(other.inlet_);
  field_values_ = std::move(other.field_values_);
  Loan::operator=(std::move(other));
  return *this;
}

void Slot::give_back() noexcept {
  if (const auto slot = std::exchange(slot_, std::nullopt)) inlet_->give_back(*slot, streams_);
}

void Slot::fill_from(const void* source, std::size_t bytes) {
  memory();
  if (bytes != format().bytes()) {
    throw InputError(
        fmt::format("a frame of {} takes {} bytes, not {}", to_string(format()), format().bytes(), bytes));
  }
  ring().copy_in(slot_.value(), source);
}

void Slot::set_field(std::string_view name, Number value) {
  const std::size_t place = place_of_field(name);
  const Number stored = value.as(fields()[place].dtype);
  if (stored.dtype() != DType::f64 && stored.as<long double>() != value.as<long double>())
    throw InputError(fmt::format("the field '{}' is {}, and cannot hold {}", name, name_of(stored.dtype()),
                                 to_string(value)));
  field_values_[place] = stored;
}

void Slot::publish(std::optional<std::int64_t> time_ns) {
  memory();
  if (inlet_->closed) throw InputError(kSenderIsClosed);
  FrameStamp frame{0, time_ns ? *time_ns : utc_now_ns()};
  for (const std::optional<Number>& value : field_values_) {
    if (!value)
      throw InputError(
          fmt::format("the frame lacks its field '{}'; set that first", fields()[frame.fields.size()].name));
    frame.fields.push_back(*value);
  }
  if (!inlet_->publish(slot_.value(), std::move(frame), streams_))
    throw RunError("the stream has ended, so this frame was not sent; closing the sender says why");
  slot_.reset();
}

Sender::Sender(const std::string& address, const FrameFormat& format, const Keys& keys)
    : Sender(config_for_sending(address, format, keys)) {}

Sender::Sender(const Config& config)
    : Run(std::make_unique<Session>(config, Session::Use::sender)),
      format_(session().config().source_type().format(session().config().source()).value()) {}

Slot Sender::acquire() { return acquire_within(Timeout::max()).value(); }

std::optional<Slot> Sender::acquire_within(Timeout timeout) {
  const std::shared_ptr<Inlet>& inlet = session().inlet();
  if (const auto slot = inlet->borrow(deadline_after(timeout))) return Slot(inlet, *slot);
  if (inlet->ended()) explain_end(session());
  return std::nullopt;
}

bool Sender::stalled() const { return session().inlet()->stalled(); }

void Sender::skip(std::uint64_t frames, const std::string& reason) {
  constexpr std::uint64_t kMostAtOnce = std::uint64_t{1} << 40;
  if (frames > kMostAtOnce)
    throw InputError(fmt::format("{} is too many frames to skip; is it negative?", frames));
  if (reason.empty() || reason != plain_reason(reason) || reason == kVetoed || reason == kSummed) {
    throw InputError(fmt::format("'{}' cannot be a reason for a drop; use one word such as sensor_lost",
                                 printable(reason)));
  }
  if (!session().inlet()->skip(frames, reason)) explain_end(session());
}

void Sender::end() {
  session().inlet()->closed = true;
  session().inlet()->end();
}

Summary Sender::close() {
  end();
  return finish();
}

}  // namespace framewire
