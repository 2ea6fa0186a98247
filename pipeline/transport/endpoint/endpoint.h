#pragma once

#include <memory>

#include "pipeline/transport/endpoint/endpoint_context.h"
#include "pipeline/transport/endpoint/peer_connection.h"
#include "pipeline/transport/endpoint/peer_finder.h"

namespace framewire {

/// The poller of a network step, common to both ends: it has a place for each peer's connection, and
/// drives those that are there.
class Endpoint {
 public:
  virtual ~Endpoint() = default;

 protected:
  /// `peer` is "sender" or "receiver".
  Endpoint(std::string name, const char* peer, std::size_t peers, LinkOptions options,
           const EndpointContext& context);

  /// Runs on the poller thread until is_finished(). Every link is fenced by then.
  void run() noexcept;

  /// Takes peers, and attaches their links. Says whether anything happened.
  virtual bool meet_peers(TimePoint now) = 0;
  /// Feeds a machine what its link reports, besides messages.
  virtual void take_link_events(std::size_t peer, const LinkEvents& events, TimePoint now) = 0;
  /// Takes what the engine has posted, and says whether there was anything.
  virtual bool take_commands(TimePoint now) = 0;
  virtual void advance(TimePoint now) = 0;
  /// Carries out the machines' actions, besides sending messages.
  virtual void perform_actions(TimePoint now) = 0;
  virtual void on_attached(std::size_t peer) = 0;
  virtual void on_fenced(std::size_t peer, TimePoint now) = 0;
  virtual bool is_finished(TimePoint now) const = 0;
  virtual TimePoint deadline() const = 0;
  /// Adds what the machines have counted.
  virtual void count(StepReport::Link& link) const = 0;

  /// Its finder, which a service keeps from one stream to the next.
  std::shared_ptr<PeerFinder> open_finder(const Address& address) const;
  void open_connection(std::size_t peer, NewPeer met, protocol::Machine& machine, const std::string& address);
  /// Lets further paths join `met`, if the greetings have provided for that. Call before its link is wrapped.
  void prepare_for_paths(NewPeer& met, std::shared_ptr<PathRecord> first) const;
  /// The last two are as in LinkSetup.
  void attach(std::size_t peer, Ring ring, bool in_use, bool lengths_vary = false);
  void fence(std::size_t peer, TimePoint now);
  bool has_connections() const;
  /// Call for each connection that is to carry frames.
  void note_checksums(bool verified) { checksums_ = verified && checksums_.value_or(true); }
  /// When to give up on a first peer, if waiting began at `start`.
  TimePoint first_peer_due(TimePoint start) const;
  /// What to say then.
  Failure no_peer_came(const std::string& addresses, const std::string& last_answer) const;
  static std::string last_attempt(const std::string& answer);
  /// What to add to the loss of one that has not returned.
  std::string did_not_return() const;

  /// On the poller thread, or once that has ended.
  void describe_link(StepReport& report) const;
  /// For a report that has its `frames` and `bytes`, of that format.
  static void describe_compression(StepReport& report, const FrameFormat& format);
  Failure named(Failure failure) const;

  const std::string name_;
  const LinkOptions options_;
  const EndpointContext context_;
  const std::shared_ptr<Waker> waker_;
  /// By peer.
  std::vector<std::unique_ptr<PeerConnection>> connections_;

 private:
  enum class Activity : std::uint8_t { none, other, frames };

  Activity turn();
  void sleep();
  void publish_status(TimePoint now);

  const char* peer_;
  /// Over the connections that have ended, and with the transport and path of the last.
  LinkStatus past_;
  std::optional<bool> checksums_;
  bool status_is_stale_ = false;
  TimePoint next_status_at_;
};

}  // namespace framewire
