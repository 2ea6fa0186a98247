#pragma once

#include "pipeline/transport/endpoint/pending_connection.h"
#include "pipeline/transport/link/bond/bond.h"
#include "pipeline/transport/protocol/machine.h"

namespace framewire {

/// Joins one connection's machine to its link. Only the poller uses it, and destroying it fences the link.
class PeerConnection {
 public:
  /// `lost` begins the failure if the link fails.
  PeerConnection(NewPeer met, protocol::Machine& machine, std::string lost, Duration timeout);
  PeerConnection(const PeerConnection&) = delete;
  PeerConnection& operator=(const PeerConnection&) = delete;

  /// Link::attach() on another thread, so that heartbeats go on. `waker` is woken when it is over.
  void attach(Ring ring, LinkSetup setup, Waker& waker);
  bool attach_begun() const { return attacher_.has_value(); }
  /// True once, when the link has become able to carry frames. Throws what keeps it from that for good.
  bool take_attached();

  /// Reads the link, and gives the machine its messages. `take_events` is given all else first.
  /// Returns whether anything moved.
  template <class TakeEvents>
  bool listen(TimePoint now, TakeEvents take_events) {
    const bool moved = poll_link();
    if (!machine_.closed()) guarded([&] { take_events(events_); });
    read_messages(now);
    return moved;
  }
  /// Sends the machine's messages, and says whether there were any.
  bool speak();
  /// For calls on link(). A failure ends this connection alone.
  template <class Work>
  void guarded(Work work) {
    try {
      work();
    } catch (const std::exception&) {
      fail(std::current_exception());
    }
  }

  Link& link() { return *link_; }
  /// The part of link() that further paths can join, or null.
  Bond* bond() { return bond_; }
  /// As of the last call, if the link is being attached.
  const LinkStatus& status();
  /// Whether the machine has closed, and the peer has had time to read its last message.
  bool is_over(TimePoint now);
  void plan_sleep(SleepPlan& plan);

 private:
  bool poll_link();
  void read_messages(TimePoint now);
  void fail(const std::exception_ptr& error);

  protocol::Machine& machine_;
  std::string lost_;
  Duration longest_linger_;
  Ring ring_;
  std::unique_ptr<Link> link_;
  Bond* bond_;
  protocol::Decoder decoder_;
  LinkEvents events_;
  std::vector<std::byte> encoded_;
  LinkStatus status_;
  std::exception_ptr poll_error_;
  bool link_lost_ = false;
  std::optional<TimePoint> linger_until_;

  bool attach_seen_ = false;
  std::optional<Attacher> attacher_;
};

}  // namespace framewire
