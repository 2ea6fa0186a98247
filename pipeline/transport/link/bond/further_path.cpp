#include "pipeline/transport/link/bond/further_path.h"

#include <fmt/core.h>

namespace framewire {

FurtherPath::FurtherPath(Joining joining, LinkRole role, Duration timeout, const Ring& ring, LinkSetup setup,
                         Waker& waker)
    : role_(role),
      epoch_(joining.epoch),
      record_(std::move(joining.record)),
      link_(std::move(joining.link)),
      decoder_(std::move(joining.decoder)),
      liveness_(timeout, Clock::now()),
      slots_(kMaxSlots),
      attacher_(*link_, ring, std::move(setup), waker) {
  liveness_.set_peer_timeout(joining.peer_timeout_ms);
  record_->state = PathRecord::State::joining;
  if (role_ == LinkRole::sender) say(protocol::Join{});
}

FurtherPath::~FurtherPath() { record_->state = PathRecord::State::down; }

bool FurtherPath::take_attached() {
  if (attached_ || !attacher_.ended()) return false;
  if (const std::exception_ptr error = attacher_.error()) std::rethrow_exception(error);
  return attached_ = true;
}

bool FurtherPath::poll(LinkEvents& events, std::vector<std::uint64_t>& landed, TimePoint now) {
  const bool beats = now >= liveness_.heartbeat_at();
  if (beats) say(protocol::Heartbeat{});
  events.clear();
  const bool moved = link_->poll(events);
  decoder_.feed(events.control);
  while (const auto message = decoder_.next()) take(*message, landed);
  if (!events.control.empty() || !events.arrived.empty() || events.movement == Movement::some)
    liveness_.heard(now);
  if (now >= liveness_.lost_at())
    throw LinkLost(fmt::format("nothing came by it for {:g} s", to_seconds(liveness_.timeout())));
  unwritten_ -= events.written.size();
  return moved || beats;
}

void FurtherPath::take(const protocol::Message& message, std::vector<std::uint64_t>& landed) {
  const protocol::Body& body = message.body;
  if (const auto* refusal = std::get_if<protocol::Refuse>(&body))
    throw LinkLost("the peer refused it: " + refusal->reason);
  if (const auto* abort = std::get_if<protocol::Abort>(&body))
    throw LinkLost("the peer gave it up: " + abort->reason);
  if (message.epoch != epoch_)
    throw protocol::Violation(protocol::Rule::epoch, "a message belongs to another connection");
  const bool sends = role_ == LinkRole::sender;
  if (const auto* credits = std::get_if<protocol::Credits>(&body); credits != nullptr && sends) {
    take_addresses(*credits);
  } else if (const auto* frame = std::get_if<protocol::Landed>(&body); frame != nullptr && sends) {
    landed.push_back(frame->credit);
  } else if (!std::holds_alternative<protocol::Heartbeat>(body)) {
    throw protocol::Violation(fmt::format("a '{}' message came on a further path", name_of(body)));
  }
}

void FurtherPath::take_addresses(const protocol::Credits& credits) {
  for (const protocol::Credit& credit : credits.credits) {
    if (credit.slot >= slots_.size())
      throw protocol::Violation(protocol::Rule::credits, "a credit names a slot that no ring has");
    slots_[credit.slot] = credit;
  }
  record_->state = PathRecord::State::up;
}

void FurtherPath::plan_sleep(SleepPlan& plan) {
  plan.no_later_than(std::min(liveness_.heartbeat_at(), liveness_.lost_at()));
  link_->plan_sleep(plan);
}

void FurtherPath::open_slot(protocol::Credit credit) {
  credit.address = link_->open_slot(epoch_, credit);
  if (slots_[credit.slot]) return;
  slots_[credit.slot] = credit;
  untold_.push_back(credit);
}

void FurtherPath::announce_slots() {
  link_->send_control({});
  for (std::span<const protocol::Credit> rest = untold_; !rest.empty();) {
    const auto part = rest.first(std::min(rest.size(), protocol::kMaxListLength));
    say(protocol::Credits{{part.begin(), part.end()}});
    rest = rest.subspan(part.size());
  }
  untold_.clear();
}

void FurtherPath::say(protocol::Body body) {
  encoded_.clear();
  protocol::encode({epoch_, std::move(body)}, encoded_);
  link_->send_control(encoded_);
  liveness_.spoke(Clock::now());
}

void FurtherPath::say_landed(std::uint64_t credit) {
  last_landed_ = std::max(last_landed_.value_or(0), credit);
  say(protocol::Landed{credit});
}

void FurtherPath::write_frame(const protocol::Credit& credit, const protocol::FrameHeader& header,
                              std::uint32_t source_slot) {
  ++record_->frames;
  ++unwritten_;
  link_->write_frame(translate(credit).value(), header, source_slot);
}

std::optional<protocol::Credit> FurtherPath::translate(protocol::Credit credit) const {
  const std::optional<protocol::Credit>& first = slots_[credit.slot];
  if (!attached_ || !first || first->number > credit.number) return std::nullopt;
  credit.address = first->address;
  return credit;
}

}  // namespace framewire
