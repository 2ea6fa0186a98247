// Senders, relays and receivers made of the protocol's real state machines, and of pretended links, steps and
// disks that are as slow and as unlucky as a seed says.
#pragma once

#include <list>
#include <random>
#include <set>

#include "pipeline/base/frame/resuming.h"
#include "pipeline/transport/protocol/collector.h"
#include "pipeline/transport/protocol/distributor.h"

namespace framewire::simulation {

inline constexpr std::chrono::seconds kTimeout(1);

struct Scenario {
  explicit Scenario(std::mt19937& random);

  bool has_bands() const { return senders > 1; }
  bool is_gated() const { return vetoes || sum_of > 1; }
  bool is_vetoed(std::uint64_t id) const { return vetoes && (id * 0x9e3779b97f4a7c15 >> 40) % 3 == 0; }

  StreamInfo stream;
  std::uint64_t frames;
  std::size_t senders = 1;
  std::size_t receivers = 1;
  /// Between the one sender and the one receiver.
  bool has_relay = false;
  /// What the steps of the first node after the sender do.
  bool vetoes = false;
  std::uint32_t sum_of = 1;
  protocol::OnFull relay_on_full = protocol::OnFull::block;
  /// How long a sender that has restarted waits for a receiver that may have a share.
  Duration patience;
  std::uint32_t source_slots;
  std::uint32_t window;
  std::uint32_t slots;
  /// How many frames the receiver's steps keep back until the next comes, or the stream ends.
  std::uint32_t holds = 0;
  protocol::OnFull on_full = protocol::OnFull::block;
  protocol::Checksums checksums;
  Duration deadline;
  bool drop_incomplete;
  unsigned faults;
  /// One in so many turns of the receiver's steps does anything.
  unsigned slowness;
};

/// A frame or a sum, with the source's frames that are in it.
struct Record {
  FrameStamp frame;
  std::vector<std::uint64_t> members;
  std::uint32_t missing_bands = 0;
};

/// A file source and its `send`, or a relay's `send`.
struct SendingNode {
  /// Null while a relay has no stream.
  std::unique_ptr<protocol::Distributor> distributor;
  std::vector<std::size_t> targets;
  std::vector<std::optional<Record>> ring;
  std::optional<TimePoint> first_served_at;
  std::optional<std::uint64_t> next_id;
  Tally ledger;
  TimePoint frozen_until;
  /// Over all its lives.
  std::set<std::uint64_t> completed;
  std::set<std::uint64_t> dropped;
  std::uint64_t possibly_duplicated = 0;
  /// Whether one of them dealt frames, and ended before it had heard from every receiver.
  bool dealt_blindly = false;
  int restarts = 0;
};

/// What a recording keeps through a restart.
struct Disk {
  std::vector<Record> records;
  std::map<std::string, RangeSet> dropped;
  /// The bookmark's.
  std::optional<StreamInfo> stream;
  bool lost_frames = false;
  bool finished = false;
};

/// A service that records, or a relay's `receive`. Only `disk` and the counts outlive a restart.
struct ReceivingNode {
  struct Job {
    protocol::Collector::Arrival arrival;
    bool read = false;
    std::optional<std::string> fate{};
  };

  std::unique_ptr<protocol::Collector> collector;
  bool started = false;
  /// By slot and band.
  std::vector<std::vector<std::optional<Record>>> ring;
  std::deque<Job> jobs;
  std::set<std::uint64_t> handed_on;
  /// The frames in the next sum, and where the gate goes on after a restart.
  std::vector<std::uint64_t> pile;
  std::uint64_t resumes_at = 0;
  Tally ledger;
  std::uint64_t completed_earlier = 0;
  std::size_t records_earlier = 0;
  std::optional<Failure> failure;

  Disk disk;
  std::optional<Tally> final_ledger;
  bool began_without_a_band = false;
  bool replaced = false;
  /// Whether it has lost frames, and no sender has heard from it since.
  bool loss_is_untold = false;
  TimePoint frozen_until;
  int restarts = 0;
};

struct Wire {
  std::size_t sender = 0;
  std::size_t receiver = 0;
  /// Each end's number for the other.
  std::size_t target = 0;
  std::size_t band = 0;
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
  std::deque<std::pair<protocol::SenderMachine::Write, Record>> flying;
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
  std::uint64_t joint_restarts = 0;
  std::uint64_t late_shares = 0;
  std::uint64_t gated_relay_restarts = 0;
  std::uint64_t tails_sent_again = 0;
  std::uint64_t tails_reported = 0;
};

class World {
 public:
  World(unsigned seed, Coverage& coverage);

  /// Reports what goes wrong as test failures.
  void run();

 private:
  bool chance(unsigned one_in) { return random_() % one_in == 0; }
  bool is_relay(const ReceivingNode& node) const { return scenario_.has_relay && &node == receivers_.data(); }
  bool is_gated(const ReceivingNode& node) const {
    return scenario_.is_gated() && &node == receivers_.data();
  }
  bool is_over() const;
  void cause_fault();
  void restart_several();
  TimePoint later();
  void restart_sender(std::size_t index);
  void restart_receiver(std::size_t index);
  void lose_tail(std::size_t index);
  void start_all_again();

  /// With FRAMEWIRE_TRACE set, these print what happens, and the last three digits of each ID.
  void trace(const char* what, std::uint64_t number) const;
  void trace(const Wire& wire, const char* arrow, const protocol::Body& body) const;

  // In accounts.cpp.
  void check_accounts() const;
  void check_shares() const;
  void check_band_accounts() const;

  // In sending.cpp.
  FrameStamp stamp_of(std::uint64_t id) const {
    return {id, 0, std::vector<Number>(scenario_.stream.fields.size(), static_cast<double>(id) / 3)};
  }
  void boot_sender(std::size_t index, const std::optional<StreamInfo>& given);
  static void note_end_of_life(SendingNode& node);
  void turn_sender(std::size_t index);
  void take_senders_actions(std::size_t index);
  bool has_gathered(SendingNode& node) const;
  void produce(SendingNode& node) const;
  void turn_near_end(Wire& wire);

  // In receiving.cpp.
  void boot_receiver(std::size_t index);
  void turn_receiver(std::size_t index);
  void conclude(ReceivingNode& node);
  void admit(Wire& wire);
  void turn_far_end(Wire& wire);
  void land_frame(Wire& wire);
  void fence_far_end(Wire& wire);

  // In steps.cpp.
  void start_steps(ReceivingNode& node);
  Downstream take_up(ReceivingNode& node, const StreamInfo& stream);
  void take_actions(ReceivingNode& node);
  void process(ReceivingNode& node);
  void read(ReceivingNode& node, ReceivingNode::Job& job);
  bool can_emit(const ReceivingNode& node) const;
  void emit(ReceivingNode& node, const Record& record);
  void settle(ReceivingNode& node, const Record& record, const std::string& fate);
  bool wind_down(ReceivingNode& node);

  std::mt19937 random_;
  Coverage& coverage_;
  Scenario scenario_;
  TimePoint now_;
  std::vector<SendingNode> senders_;
  std::vector<ReceivingNode> receivers_;
  std::list<Wire> wires_;
  unsigned faults_left_;
  bool traces_ = std::getenv("FRAMEWIRE_TRACE") != nullptr;
  bool any_tail_lost_ = false;
  bool loss_reported_ = false;
  /// Set if a receiver of bands could not tell that a stream was its own.
  bool is_moot_ = false;
  unsigned damage_left_ = 2;
  std::uint64_t next_number_ = 1;
};

}  // namespace framewire::simulation
