#include "pipeline/transport/endpoint/routes.h"

#include "pipeline/base/core/log.h"
#include "pipeline/base/core/text.h"
#include "pipeline/transport/link/own_addresses.h"

namespace framewire {
namespace {

constexpr std::chrono::milliseconds kFirstPathRest(500);
constexpr std::chrono::minutes kLongestPathRest(10);
/// A path that has served for so long has not failed for the reason that it did before.
constexpr std::chrono::minutes kProvenAfter(1);

/// Who answers at an address, if anyone does yet. The ID is 0 for a peer that does not say.
std::optional<protocol::Identity> who_answers(PeerFinder& finder) {
  std::optional<protocol::Identity> identity;
  finder.take([&](const NewPeer& peer) {
    identity = peer.identity.value_or(protocol::Identity{});
    return protocol::Admission{protocol::Admission::Action::wait};
  });
  return identity;
}

}  // namespace

void Routes::add(const Address& address, std::shared_ptr<PeerFinder> finder) {
  routes_.push_back({address, std::move(finder), std::make_shared<PathRecord>(PathRecord{to_string(address)}),
                     routes_.size()});
  identities_.push_back(0);
}

void Routes::unite() {
  for (Route& route : routes_) route.receiver = 0;
  identities_.assign(1, 0);
}

std::optional<TimePoint> Routes::survey(Duration patience, TimePoint due, const RunControl& control,
                                        Waker& waker) {
  if (routes_.size() == 1) return std::nullopt;
  std::vector<std::optional<protocol::Identity>> answers(routes_.size());
  std::optional<TimePoint> first_at;
  while (!control.stopping() && Clock::now() < due) {
    bool any_silent = false;
    for (std::size_t i = 0; i < routes_.size(); ++i) {
      PeerFinder& finder = *routes_[i].finder;
      finder.want_peer(true);
      if (!answers[i]) answers[i] = who_answers(finder);
      routes_[i].answered = answers[i].has_value();
      if (answers[i] && !first_at) due = first_at.emplace(Clock::now()) + patience;
      any_silent |= !answers[i] && !finder.has_obstacle();
    }
    if (!any_silent) break;
    SleepPlan plan;
    plan.no_later_than(due);
    waker.sleep(std::move(plan));
  }
  group(answers);
  return first_at;
}

void Routes::group(const std::vector<std::optional<protocol::Identity>>& answers) {
  std::vector<std::uint64_t> ids(routes_.size());
  for (std::size_t i = 0; i < routes_.size(); ++i) {
    const std::optional<protocol::Identity>& answer = answers[i];
    if (!answer) continue;
    ids[i] = answer->id;
    // Behind a tunnel or a NAT, its own addresses are not those that are dialled.
    if (!is_among(routes_[i].address, answer->addresses)) continue;
    for (std::size_t other = 0; other < routes_.size(); ++other) {
      if (!answers[other] && is_among(routes_[other].address, answer->addresses)) ids[other] = answer->id;
    }
  }
  identities_.clear();
  for (std::size_t i = 0; i < routes_.size(); ++i) {
    const std::uint64_t id = ids[i];
    const auto same = id == 0 ? identities_.end() : std::ranges::find(identities_, id);
    routes_[i].receiver = static_cast<std::size_t>(same - identities_.begin());
    if (same == identities_.end()) identities_.push_back(id);
  }
}

std::string Routes::name_of(std::size_t receiver) const {
  std::vector<std::string> names;
  for (const Route& route : routes_) {
    if (route.receiver != receiver) continue;
    if (route.is_first) return route.record->name;
    names.push_back(route.record->name);
  }
  return join(names, " and ");
}

std::optional<NewPeer> Routes::dial(Route& route) {
  route.finder->want_peer(true);
  if (!route.finder->has_news()) return std::nullopt;
  route.obstacle = route.finder->take_obstacle();
  if (route.obstacle) return std::nullopt;
  return route.finder->take(
      [](const NewPeer&) { return protocol::Admission{protocol::Admission::Action::join}; });
}

std::optional<Routes::Answer> Routes::find_first(std::size_t receiver, TimePoint now) {
  for (const bool by_tcp : {false, true}) {
    for (Route& route : routes_) {
      if (route.receiver != receiver || (route.address.scheme == Scheme::tcp) != by_tcp) continue;
      // It rests only for long enough to let the others go first.
      if (now < route.failed_at + std::min(route.rest, timeout_)) continue;
      auto peer = dial(route);
      if (!peer || !stays_with_its_receiver(route, *peer)) continue;
      route.taken_at = now;
      route.is_first = true;
      route.record->failure.clear();
      return Answer{std::move(*peer), route.record};
    }
  }
  return std::nullopt;
}

bool Routes::stays_with_its_receiver(Route& route, const NewPeer& peer) {
  const std::uint64_t id = peer.identity ? peer.identity->id : 0;
  const auto known = std::ranges::find(identities_, id);
  if (id != 0 && known != identities_.end() && identities_[route.receiver] != id) {
    route.receiver = static_cast<std::size_t>(known - identities_.begin());
    return false;
  }
  identities_[route.receiver] = id;
  return true;
}

std::optional<Failure> Routes::obstacle(std::size_t receiver) const {
  std::optional<Failure> last;
  for (const Route& route : routes_) {
    if (route.receiver != receiver) continue;
    if (!route.obstacle) return std::nullopt;
    last = route.obstacle;
  }
  return last;
}

std::optional<Routes::Answer> Routes::find_further(std::size_t receiver, const Bond& bond, bool can_resume,
                                                   TimePoint now) {
  take_stock(receiver, now);
  for (Route& route : routes_) {
    if (route.receiver != receiver || route.taken_at || now < route.failed_at + route.rest) continue;
    auto peer = dial(route);
    if (!peer && !route.obstacle) continue;
    route.record->failure =
        peer ? objection_to(*peer, receiver, bond, can_resume) : route.obstacle.value_or(Failure{}).message;
    if (!peer || !route.record->failure.empty()) {
      if (route.rest == Duration::zero())
        log::warning("{}: does not use {}: {}", step_, route.record->name, route.record->failure);
      rest(route, now);
      continue;
    }
    route.taken_at = now;
    if (!bond.can_take(*peer->link)) give_way_to(route, now);
    return Answer{std::move(*peer), route.record};
  }
  return std::nullopt;
}

std::string Routes::objection_to(const NewPeer& peer, std::size_t receiver, const Bond& bond,
                                 bool can_resume) const {
  if (!peer.identity || peer.identity->id != identities_[receiver])
    return "another receiver answers there now; restart this node to share the frames between them";
  if (bond.can_take(*peer.link)) return "";
  if (peer.link->status().transport == "tcp") return "it is by TCP, and stands by while a path by RDMA is up";
  return can_resume ? "" : "the stream has begun by TCP, and 'reconnect' is false";
}

void Routes::give_way_to(const Route& better, TimePoint now) {
  for (Route& route : routes_) {
    if (route.receiver == better.receiver && route.taken_at && &route != &better) rest(route, now);
  }
}

bool Routes::awaits_paths(std::size_t receiver) const {
  return std::ranges::any_of(routes_, [&](const Route& route) {
    return route.receiver == receiver && route.answered && route.record->state != PathRecord::State::up &&
           route.rest == Duration::zero();
  });
}

void Routes::take_stock(std::size_t receiver, TimePoint now) {
  for (Route& route : routes_) {
    if (route.receiver != receiver || !route.taken_at || route.record->state != PathRecord::State::down)
      continue;
    if (now - *route.taken_at > kProvenAfter) route.rest = {};
    route.taken_at.reset();
    route.is_first = false;
    if (!route.record->failure.empty()) rest(route, now);
  }
}

void Routes::rest(Route& route, TimePoint now) {
  route.failed_at = now;
  route.rest = std::clamp<Duration>(2 * route.rest, kFirstPathRest, kLongestPathRest);
  route.finder->want_peer(false);
}

void Routes::on_lost(std::size_t receiver, bool was_of_use, bool fell_silent, TimePoint now) {
  for (const Route& route : routes_) {
    if (route.receiver == receiver && route.taken_at && was_of_use) route.finder->reset_back_off();
    if (route.receiver == receiver && route.is_first && fell_silent)
      route.record->failure = "nothing came by it";
  }
  take_stock(receiver, now);
  for (Route& route : routes_) {
    if (route.receiver == receiver && paths_to(receiver) == 1) route.rest = {};
  }
}

void Routes::stop_dialling(std::size_t receiver) {
  for (const Route& route : routes_) {
    if (route.receiver == receiver) route.finder->want_peer(false);
  }
}

TimePoint Routes::deadline(TimePoint now) const {
  TimePoint next = TimePoint::max();
  for (const Route& route : routes_) {
    if (route.taken_at || route.rest == Duration::zero()) continue;
    for (const TimePoint end :
         {route.failed_at + std::min(route.rest, timeout_), route.failed_at + route.rest}) {
      if (end > now) next = std::min(next, end);
    }
  }
  return next;
}

void Routes::describe(std::span<const protocol::Distributor::Receiver> receivers,
                      StepReport::Link& link) const {
  std::vector<bool> counted(receivers.size());
  for (const Route& route : routes_) {
    const protocol::Distributor::Receiver& receiver = receivers[route.receiver];
    const PathRecord& path = *route.record;
    const bool connected = receiver.machine && receiver.machine->accepted();
    StepReport::Peer peer{path.name,
                          connected,
                          receiver.frames,
                          0,
                          std::max<std::uint64_t>(receiver.accepts + (connected ? 1 : 0), 1) - 1,
                          connected ? "" : receiver.failure.message};
    if (paths_to(route.receiver) > 1) {
      peer.connected &= path.state == PathRecord::State::up;
      peer.frames = path.frames;
      if (peer.error.empty() && !peer.connected) peer.error = route.absence();
    }
    if (counted[route.receiver]) peer.reconnects = 0;
    counted[route.receiver] = true;
    link.add(std::move(peer));
  }
}

void Routes::close() {
  for (Route& route : routes_) {
    route.record->failure = route.absence();
    std::exchange(route.finder, nullptr)->want_peer(false);
  }
}

}  // namespace framewire
