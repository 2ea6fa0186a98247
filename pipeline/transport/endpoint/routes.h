#pragma once

#include "framewire/step_report.h"
#include "pipeline/transport/endpoint/peer_finder.h"
#include "pipeline/transport/link/bond/bond.h"
#include "pipeline/transport/protocol/distributor.h"

namespace framewire {

/// A sender's addresses: which receiver each leads to, and when each is dialled. Those that lead to one
/// receiver are the paths of one connection. Only the poller uses it.
class Routes {
 public:
  struct Route {
    Address address;
    std::shared_ptr<PeerFinder> finder;
    std::shared_ptr<PathRecord> record;
    std::size_t receiver = 0;
    /// Whether it did in the survey.
    bool answered = false;
    /// What stands in its way for good.
    std::optional<Failure> obstacle{};
    /// Since when it is part of a connection.
    std::optional<TimePoint> taken_at{};
    /// Whether it carries that connection's messages.
    bool is_first = false;
    // After a fault it rests, for longer each time, or a bad cable would break the stream again and again.
    TimePoint failed_at{};
    Duration rest{};

    /// Why it is not up, unless that is the stream's end.
    std::string absence() const {
      return record->failure.empty() && record->frames == 0 && finder ? finder->last_answer()
                                                                      : record->failure;
    }
  };

  Routes(std::string step, Duration timeout) : step_(std::move(step)), timeout_(timeout) {}

  void add(const Address& address, std::shared_ptr<PeerFinder> finder);
  /// Finds out which addresses belong together, since a hello must say whether the stream is shared. Blocks
  /// until that is known of all, for `patience` after the first has answered, or until `due` if none does.
  /// Returns when the first answered.
  std::optional<TimePoint> survey(Duration patience, TimePoint due, const RunControl& control, Waker& waker);
  /// For a band, which has but one receiver.
  void unite();

  std::size_t receivers() const { return identities_.size(); }
  const std::vector<Route>& routes() const { return routes_; }
  /// It has none if they have all turned out to be another's.
  std::size_t paths_to(std::size_t receiver) const {
    return static_cast<std::size_t>(std::ranges::count(routes_, receiver, &Route::receiver));
  }
  /// For messages: the address by which it is connected, or else all of them.
  std::string name_of(std::size_t receiver) const;

  struct Answer {
    NewPeer peer;
    std::shared_ptr<PathRecord> record;
  };
  /// Dials a receiver that has no connection. An address that turns out to be another's becomes that one's.
  std::optional<Answer> find_first(std::size_t receiver, TimePoint now);
  /// Set if none of its addresses is worth dialling again.
  std::optional<Failure> obstacle(std::size_t receiver) const;
  /// Dials the addresses that `bond` lacks. Returns one that it can take, or else one by RDMA, for which a
  /// connection by TCP is to be given up.
  std::optional<Answer> find_further(std::size_t receiver, const Bond& bond, bool can_resume, TimePoint now);
  /// Whether one of its paths may be about to come up.
  bool awaits_paths(std::size_t receiver) const;
  /// Its connection has gone. Tries again at once if that had been of use.
  void on_lost(std::size_t receiver, bool was_of_use, bool fell_silent, TimePoint now);
  void stop_dialling(std::size_t receiver);
  /// When the next rest ends, of those that had not at `now`.
  TimePoint deadline(TimePoint now) const;
  std::string last_answer() const { return routes_.back().finder->last_answer(); }
  /// Adds a peer for each address. A receiver's reconnects are under its first.
  void describe(std::span<const protocol::Distributor::Receiver> receivers, StepReport::Link& link) const;
  /// Lets go of the finders.
  void close();

 private:
  void group(const std::vector<std::optional<protocol::Identity>>& answers);
  static std::optional<NewPeer> dial(Route& route);
  bool stays_with_its_receiver(Route& route, const NewPeer& peer);
  /// Why `peer` cannot be a further path, or nothing.
  std::string objection_to(const NewPeer& peer, std::size_t receiver, const Bond& bond,
                           bool can_resume) const;
  void give_way_to(const Route& better, TimePoint now);
  void take_stock(std::size_t receiver, TimePoint now);
  static void rest(Route& route, TimePoint now);

  std::string step_;
  Duration timeout_;
  std::vector<Route> routes_;
  /// By receiver: who it last said that it is, or 0.
  std::vector<std::uint64_t> identities_;
};

}  // namespace framewire
