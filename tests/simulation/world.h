// Senders and receivers made of the protocol's real state machines, and of pretended links, steps and disks
// that are as slow and as unlucky as a seed says.
#pragma once

#include <list>
#include <random>
#include <set>

#include "pipeline/protocol/collector.h"
#include "pipeline/protocol/dealer.h"

namespace framewire::simulation {

inline constexpr std::chrono::seconds kTimeout(1);

struct Scenario {
  explicit Scenario(std::mt19937& random);

  bool has_bands() const { return senders > 1; }

  StreamInfo stream;
  std::uint64_t frames;
  std::size_t senders = 1;
  std::size_t receivers = 1;
  std::uint32_t source_slots;
  std::uint32_t window;
  std::uint32_t slots;
  /// How many frames the receiver's steps keep back until the next comes, or the stream ends.
  std::uint32_t holds = 0;
  protocol::OnFull on_full = protocol::OnFull::block;
  bool checksums;
  Duration deadline;
  bool drop_incomplete;
  unsigned faults;
  /// One in so many turns of the receiver's steps does anything.
  unsigned slowness;
};

/// A file source and its `send`. Its disk is its input, which never changes.
struct SendingNode {
  std::unique_ptr<protocol::Dealer> dealer;
  std::vector<std::optional<std::uint64_t>> ring;
  std::optional<std::uint64_t> next_id;
  Tally ledger;
  /// Over all its lives.
  std::set<std::uint64_t> completed;
  std::set<std::uint64_t> dropped;
  TimePoint frozen_until;
  int restarts = 0;
};

/// A service that records. Only `disk` and the counts outlive a restart.
struct ReceivingNode {
  struct Job {
    protocol::Collector::Arrival arrival;
    bool read = false;
  };

  std::unique_ptr<protocol::Collector> collector;
  bool started = false;
  /// By slot and band: the frame whose bytes are there.
  std::vector<std::vector<std::optional<std::uint64_t>>> ring;
  std::deque<Job> jobs;
  std::set<std::uint64_t> handed_on;
  Tally ledger;

  std::vector<FrameStamp> disk;
  std::optional<Tally> final_ledger;
  bool began_without_a_band = false;
  bool replaced = false;
  TimePoint frozen_until;
  int restarts = 0;
};

struct Wire {
  std::size_t sender = 0;
  std::size_t receiver = 0;
  /// Null once that end is fenced, and at the receiver until it has admitted the hello.
  protocol::SenderMachine* near = nullptr;
  protocol::ReceiverMachine* far = nullptr;
  bool admitted = false;
  bool far_attached = false;
  bool cut = false;
  std::deque<protocol::Message> forward;
  std::deque<protocol::Message> back;
  /// Still in the sender's ring, and then on their way.
  std::deque<protocol::SenderMachine::Write> unread;
  std::deque<protocol::SenderMachine::Write> flying;
  std::deque<std::uint64_t> written;
  /// As seen on the wire, by number: the slot.
  std::map<std::uint64_t, std::uint32_t> credits;
};

/// What a run went through, to show that the schedules reach the corners.
struct Coverage {
  std::uint64_t resent = 0;
  std::uint64_t duplicates = 0;
  std::uint64_t failovers = 0;
  std::uint64_t dropped = 0;
  std::uint64_t incomplete = 0;
  std::uint64_t damaged = 0;
  std::uint64_t restarts = 0;
};

class World {
 public:
  World(unsigned seed, Coverage& coverage);

  /// Reports what goes wrong as test failures.
  void run();

 private:
  bool chance(unsigned one_in) { return random_() % one_in == 0; }
  bool is_over() const;
  void check_accounts() const;
  void check_band_accounts() const;
  void cause_fault();

  void boot_sender(std::size_t index);
  void turn_sender(std::size_t index);
  void produce(SendingNode& node) const;
  void turn_near_end(Wire& wire);

  void boot_receiver(std::size_t index);
  void turn_receiver(std::size_t index);
  void admit(Wire& wire);
  void turn_far_end(Wire& wire);
  void land_frame(Wire& wire);
  void fence_far_end(Wire& wire);
  void take_actions(ReceivingNode& node) const;
  void process(ReceivingNode& node);
  Earlier recorded_by(const ReceivingNode& node) const;

  std::mt19937 random_;
  Coverage& coverage_;
  Scenario scenario_;
  TimePoint now_;
  std::vector<SendingNode> senders_;
  std::vector<ReceivingNode> receivers_;
  std::list<Wire> wires_;
  unsigned faults_left_;
  unsigned damage_left_ = 2;
  std::uint64_t next_number_ = 1;
};

}  // namespace framewire::simulation
