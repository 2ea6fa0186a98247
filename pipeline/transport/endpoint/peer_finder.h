#pragma once

#include <list>
#include <mutex>
#include <thread>

#include "pipeline/transport/endpoint/pending_connection.h"
#include "pipeline/transport/protocol/collector.h"

namespace framewire {

/// Finds the peers at one address, or at those that it listens at, whichever end listens and whichever
/// started first.
///
/// It has a thread of its own, so that a peer that is slow, silent or wrong costs a running stream nothing.
/// In a service it outlives the streams.
class PeerFinder {
 public:
  using Judge = std::function<protocol::Admission(const NewPeer&)>;

  /// Throws if it is to listen and cannot.
  PeerFinder(LinkOptions options, std::string step);
  PeerFinder(const PeerFinder&) = delete;
  PeerFinder& operator=(const PeerFinder&) = delete;
  ~PeerFinder() { closing_.stop(); }

  /// `waker` is woken when there is news.
  void notify(const std::shared_ptr<Waker>& waker);
  /// The end that connects dials only while a peer is wanted, at growing intervals.
  void want_peer(bool wanted);
  /// A connection has proved good, so the next attempt comes at once.
  void reset_back_off();

  bool has_news() const { return has_news_; }
  /// The first peer that `judge` lets join. Those that it refuses are told why; the others go on waiting.
  std::optional<NewPeer> take(const Judge& judge);
  /// What stands in the way of any connection, if waiting will not mend it.
  std::optional<Failure> take_obstacle();
  bool has_obstacle() const;
  /// Until when a sender that has asked who is here may still say hello.
  TimePoint hello_expected_until() const { return hello_expected_until_; }
  /// Why the last attempt to dial came to nothing.
  std::string last_answer() const;

 private:
  struct CountedConnection : PendingConnection {
    CountedConnection(std::size_t held, Rendezvous::Meeting meeting, const LinkOptions& options)
        : PendingConnection(std::move(meeting), options), descriptors(held) {}

    std::size_t descriptors;
  };

  void run();
  void accept_peers();
  /// Sends peers away, those who are silent first, until they leave the streams enough descriptors.
  void make_room_for(std::size_t descriptors);
  void dial();
  bool should_dial() const { return !options_.listen && wanted_since_ && pending_.empty() && !obstacle_; }
  void note_error(const std::exception& error);
  void advance_pending(SleepPlan& plan);
  void note_failure(const Failure& failure, const std::string& peer);

  const LinkOptions options_;
  const std::string step_;
  Rendezvous rendezvous_;
  RunControl closing_;
  std::shared_ptr<Waker> waker_ = closing_.make_waker();
  std::atomic<bool> has_news_{false};
  std::atomic<TimePoint> hello_expected_until_{};
  /// How long the last attempt that succeeded took.
  std::optional<Duration> usual_dial_time_;

  mutable std::mutex mutex_;
  std::list<CountedConnection> pending_;
  std::weak_ptr<Waker> notified_;
  std::optional<TimePoint> wanted_since_;
  Duration back_off_{};
  TimePoint next_attempt_;
  std::optional<Failure> obstacle_;
  std::string last_answer_;

  std::jthread thread_;
};

}  // namespace framewire
