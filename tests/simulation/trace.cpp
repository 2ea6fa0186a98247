#include <fmt/core.h>

#include "tests/simulation/world.h"

namespace framewire::simulation {
namespace {

std::string counts_of(const Tally& tally) {
  std::string text = std::to_string(tally.completed);
  for (const auto& [reason, frames] : tally.dropped) text += fmt::format(", {} {}", frames, reason);
  return text;
}

std::string runs_of(const std::vector<Range>& ranges) {
  std::string text;
  for (const Range& ids : ranges) text += fmt::format(" {}+{}", ids.first % 1000, ids.count);
  return text;
}

std::string details_of(const protocol::Body& body) {
  using namespace protocol;
  if (const auto* hello = std::get_if<Hello>(&body)) return hello->continued != 0 ? " continued" : "";
  if (const auto* ack = std::get_if<Ack>(&body)) return runs_of(ack->ids);
  if (const auto* gap = std::get_if<Gap>(&body)) return runs_of({gap->ids}) + " " + gap->reason;
  if (const auto* settled = std::get_if<Settled>(&body)) return runs_of(settled->ids) + " " + settled->reason;
  if (const auto* floor = std::get_if<Floor>(&body))
    return fmt::format(" {}: {}", floor->id % 1000, counts_of(floor->below));
  if (const auto* account = std::get_if<Account>(&body)) return " " + counts_of(account->unsent);
  return "";
}

}  // namespace

void World::trace(const char* what, std::uint64_t number) const {
  if (traces_) fmt::print("{:8.3f} {} {}\n", to_seconds(now_ - TimePoint()), what, number % 1000);
}

void World::trace(const Wire& wire, const char* arrow, const protocol::Body& body) const {
  if (!traces_ || std::holds_alternative<protocol::Heartbeat>(body) ||
      std::holds_alternative<protocol::Credits>(body))
    return;
  fmt::print("{:8.3f} {} {} {}: {}{}\n", to_seconds(now_ - TimePoint()), wire.sender, arrow, wire.receiver,
             name_of(body), details_of(body));
}

}  // namespace framewire::simulation
