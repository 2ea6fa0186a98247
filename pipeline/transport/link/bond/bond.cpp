#include "pipeline/transport/link/bond/bond.h"

#include <fmt/core.h>

#include "pipeline/base/core/log.h"

namespace framewire {

Bond::Bond(std::unique_ptr<Link> first, std::shared_ptr<PathRecord> record, const LinkOptions& options,
           std::string step, Waker& waker)
    : role_(options.role),
      timeout_(options.timeout),
      step_(std::move(step)),
      waker_(waker),
      first_(std::move(first)),
      transport_(first_->status().transport),
      first_record_(std::move(record)) {
  first_record_->state = PathRecord::State::up;
}

Bond::~Bond() { first_record_->state = PathRecord::State::down; }

void Bond::attach(const Ring& ring, const LinkSetup& setup) {
  first_->attach(ring, setup);
  ring_ = &ring;
  setup_.emplace(setup).ring_in_use = true;
}

void Bond::join(FurtherPath::Joining joining) {
  further_.emplace_back(std::move(joining), role_, timeout_, *ring_, setup_.value(), waker_);
}

ChecksumTerms Bond::use_checksums(ChecksumKind kind, bool in_place) {
  checksums_ = {kind, in_place};
  terms_ = first_->use_checksums(kind, in_place);
  for (FurtherPath& path : further_) use_checksums_on(path);
  return terms_;
}

void Bond::use_checksums_on(FurtherPath& path) {
  if (!checksums_ || !path.attached()) return;
  terms_.writes_may_stray |=
      path.link().use_checksums(checksums_->kind, checksums_->in_place).writes_may_stray;
  terms_.frames_overtake = true;
}

void Bond::send_control(std::span<const std::byte> bytes) {
  for (FurtherPath& path : further_) path.announce_slots();
  first_->send_control(bytes);
}

protocol::SlotAddress Bond::open_slot(std::uint64_t epoch, const protocol::Credit& credit) {
  expected_.push_back({credit.number});
  for (FurtherPath& path : further_) {
    if (path.attached()) path.open_slot(credit);
  }
  return first_->open_slot(epoch, credit);
}

void Bond::close_slot(std::uint64_t credit) {
  std::erase_if(expected_, [credit](const Expected& one) { return one.credit == credit; });
  close_on_others(credit, nullptr);
}

void Bond::close_on_others(std::uint64_t credit, const Link* except) {
  if (first_.get() != except) first_->close_slot(credit);
  for (FurtherPath& path : further_) {
    if (path.attached() && &path.link() != except) path.link().close_slot(credit);
  }
}

void Bond::write_frame(const protocol::Credit& credit, const protocol::FrameHeader& header,
                       std::uint32_t source_slot) {
  candidates_.assign(1, &first_load_);
  for (FurtherPath& path : further_) {
    if (path.translate(credit)) candidates_.push_back(&path.load());
  }
  PathLoad* chosen = &first_load_;
  // Only a further path tells what has landed, for the first too.
  if (std::ranges::any_of(further_,
                          [](FurtherPath& one) { return one.record().state == PathRecord::State::up; })) {
    const TimePoint now = Clock::now();
    chosen = candidates_[PathLoad::choose(candidates_, header.length, now)];
    chosen->on_sent(credit.number, header.length, now);
  }
  for (FurtherPath& path : further_) {
    if (&path.load() == chosen) return path.write_frame(credit, header, source_slot);
  }
  ++first_record_->frames;
  first_->write_frame(credit, header, source_slot);
}

bool Bond::poll(LinkEvents& events) {
  // The first comes first: a peer that leaves closes every path, and says why on that one.
  bool moved = poll_first(events);
  const TimePoint now = further_.empty() ? TimePoint() : Clock::now();
  for (auto next = further_.begin(); next != further_.end();) {
    const auto path = next++;
    try {
      moved |= poll_further(*path, events, now);
    } catch (const FramesLost&) {
      throw;
    } catch (const protocol::Violation&) {
      throw;
    } catch (const RunError& error) {
      give_up(path, error.what());
      moved = true;
    }
  }
  hand_on(events);
  if (checksums_) events.checksum_terms = terms_;
  return moved;
}

bool Bond::poll_first(LinkEvents& events) {
  polled_.clear();
  std::exception_ptr error;
  bool moved = true;
  try {
    moved = first_->poll(polled_);
  } catch (const LinkLost& lost) {
    if (!parting_) first_record_->failure = lost.what();
    error = std::current_exception();
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  events.control.insert(events.control.end(), polled_.control.begin(), polled_.control.end());
  events.written.insert(events.written.end(), polled_.written.begin(), polled_.written.end());
  events.movement = polled_.movement;
  if (const auto landed = take_arrivals(*first_, *first_record_)) {
    for (FurtherPath& path : further_) path.say(protocol::Landed{*landed});
    moved = true;
  }
  if (!error) return moved;
  hand_on(events);
  std::rethrow_exception(error);
}

bool Bond::poll_further(FurtherPath& path, LinkEvents& events, TimePoint now) {
  const PathRecord::State before = path.record().state;
  landed_.clear();
  bool moved = path.poll(polled_, landed_, now);
  events.written.insert(events.written.end(), polled_.written.begin(), polled_.written.end());
  if (path.take_attached()) on_attached(path);
  if (before != path.record().state) log::info("{}: frames go by {} too", step_, path.record().name);
  // It does not show that the first path lives.
  if (polled_.movement == Movement::some && events.movement == Movement::none)
    events.movement = Movement::unknown;
  for (const std::uint64_t credit : landed_) {
    first_load_.on_landed(credit, now);
    path.load().on_landed(credit, now);
  }
  if (const auto landed = take_arrivals(path.link(), path.record())) {
    path.say_landed(*landed);
    moved = true;
  }
  return moved;
}

void Bond::on_attached(FurtherPath& path) {
  use_checksums_on(path);
  if (role_ == LinkRole::sender) return;
  path.record().state = PathRecord::State::up;
  path.say(protocol::Credits{});
  waker_.wake();
}

void Bond::give_up(std::list<FurtherPath>::iterator path, const std::string& why) {
  if (path->attached()) past_staged_bytes_ += path->link().status().staged_bytes;
  if (parting_) {
    further_.erase(path);
    return;
  }
  const std::string name = path->record().name;
  // A link may hold a frame that has landed until earlier ones have, and the sender takes that one for safe.
  const auto awaited = std::ranges::find_if(expected_, [](const Expected& one) { return !one.frame; });
  const bool had_frames =
      path->has_frames_under_way() || (awaited != expected_.end() && path->last_landed() >= awaited->credit);
  path->record().failure = why;
  further_.erase(path);
  first_load_ = {};
  if (had_frames) throw LinkLost(fmt::format("its path by {} has failed: {}", name, why));
  log::sparingly(fmt::format("{}: goes on without the path by {}: {}", step_, name, why));
}

std::optional<std::uint64_t> Bond::take_arrivals(const Link& link, PathRecord& record) {
  std::optional<std::uint64_t> newest = polled_.newest_landed;
  for (const protocol::FrameHeader& frame : polled_.arrived) {
    const auto place = std::ranges::lower_bound(expected_, frame.credit, {}, &Expected::credit);
    if (place == expected_.end() || place->credit != frame.credit || place->frame)
      throw protocol::Violation(protocol::Rule::credits, "it used one credit on two paths");
    place->frame = frame;
    close_on_others(frame.credit, &link);
    newest = std::max(newest.value_or(0), frame.credit);
    ++record.frames;
  }
  return newest;
}

void Bond::hand_on(LinkEvents& events) {
  for (; !expected_.empty(); expected_.pop_front()) {
    const std::optional<protocol::FrameHeader>& frame = expected_.front().frame;
    if (!frame) return;
    events.arrived.push_back(*frame);
  }
}

void Bond::plan_sleep(SleepPlan& plan) {
  first_->plan_sleep(plan);
  for (FurtherPath& path : further_) path.plan_sleep(plan);
}

LinkStatus Bond::status() const {
  LinkStatus total = first_->status();
  total.staged_bytes += past_staged_bytes_;
  for (const FurtherPath& path : further_) {
    if (!path.attached()) continue;
    const LinkStatus one = path.link().status();
    if (one.staged_bytes > 0) total.data_path = one.data_path;
    total.staged_bytes += one.staged_bytes;
    total.busy_s = std::max(total.busy_s, one.busy_s);
  }
  return total;
}

}  // namespace framewire
