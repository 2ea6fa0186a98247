#pragma once

#include <memory>

#include "pipeline/transport/protocol/history.h"
#include "pipeline/transport/protocol/receiver_machine.h"

namespace framewire::protocol {

/// What is to be done with a sender that has said hello.
struct Admission {
  enum class Action : std::uint8_t {
    /// It belongs to this stream. A connection that `sender` still has must be fenced first.
    join,
    refuse,
    /// It has the next stream, and this one is about to end.
    wait,
    /// It has the next stream, and this one's senders are gone.
    replace,
  };

  Action action = Action::wait;
  std::size_t sender = 0;
  Refuse refusal{};
};

/// The receiving side of one stream, through any number of connections. It owns the ring's slots, and hands
/// each frame on once. Pure, as the machines are.
class Collector {
 public:
  using Arrival = ReceiverMachine::Arrival;

  struct Fill {
    std::uint32_t slot = 0;
    Range bytes;
  };
  /// What the caller must do, in this order, and then clear.
  struct Actions {
    std::vector<ResumePoint> earlier;
    std::vector<Gap> gaps;
    std::vector<Fill> fills;
    std::vector<Arrival> arrivals;
  };

  struct Sender {
    /// From its first connection on.
    std::optional<Hello> hello;
    std::unique_ptr<ReceiverMachine> machine;
    History history;
    /// Set once all its frames have come.
    std::optional<Outcome> outcome;
    std::optional<Account> account;
    /// Why its last connection ended, and when.
    Failure failure;
    TimePoint left_at;
    bool fell_silent = false;
    bool may_return = true;
    /// Whether it has confirmed the totals, and that the stream is over for good.
    bool confirmed = false;
    std::uint64_t accepts = 0;
    std::uint64_t frames = 0;
    /// How many frames were handed on without its band.
    std::uint64_t missed = 0;
  };

  virtual ~Collector() = default;

  /// `hello` must be one that objection_to() has passed.
  virtual Admission judge(const Hello& hello, TimePoint now) const = 0;
  ReceiverMachine& connect(std::size_t sender, const Hello& hello, std::uint64_t epoch, TimePoint now);
  /// The stream, once enough senders have come to know it. Answer with start() or conclude().
  const std::optional<StreamInfo>& stream() const { return stream_; }
  /// The part of each slot that `sender` writes.
  virtual Range region_of(std::size_t sender) const = 0;
  /// `holds` is how many frames the steps may keep before they finish any; `earlier` is what they have.
  void start(std::uint32_t slots, std::uint32_t holds, const ResumePoint& earlier);
  /// The link can carry frames.
  void on_attached(std::size_t sender);
  /// Its machine has closed and its link is fenced.
  void disconnect(std::size_t sender, TimePoint now);

  void on_slot_free(std::uint32_t slot) { free_slots_.push_back(slot); }
  /// `fate` is as in a History.
  void on_frame_done(std::uint64_t id, const std::string& fate, TimePoint now);
  void request_stop() { stopping_ = true; }
  /// Waits for no sender's return any more. `why` is added to the reason for which it was lost.
  void stop_waiting(const std::string& why);
  /// Every step has closed.
  void conclude(const Outcome& outcome, TimePoint now);

  void advance(TimePoint now);
  virtual TimePoint deadline() const;

  Actions& actions() { return actions_; }
  const std::vector<Sender>& senders() const { return senders_; }
  /// Since when the stream has had no connection, while frames are still to come.
  std::optional<TimePoint> stranded_since() const;
  /// Set once no more frames will come.
  const std::optional<Outcome>& outcome() const { return outcome_; }
  /// Whether it is known where the stream ended.
  bool saw_end() const;
  /// Whether every sender knows that the stream is over, so that none will come back to it.
  bool confirmed() const;
  /// Whether nothing is left to do after conclude().
  bool finished(TimePoint now) const;

  std::uint64_t duplicates() const { return duplicates_; }
  std::uint64_t checksum_failures() const { return checksum_failures_; }
  std::uint64_t incomplete() const { return incomplete_; }
  /// How long the ring was full, so that no sender had a credit.
  Duration credit_wait() const { return credit_wait_; }

 protected:
  Collector(std::size_t senders, Duration timeout) : senders_(senders), timeout_(timeout) {}

  /// A new connection, whose hello has yet to replace the sender's.
  virtual void greet(Sender& sender, const Hello& hello, TimePoint now) = 0;
  virtual void take_over(const ResumePoint& earlier) = 0;
  /// Acts on the machine's actions. May throw a Violation.
  virtual void absorb(Sender& sender, const ReceiverMachine::Actions& news, TimePoint now) = 0;
  /// Those that have come from it, and have no fate yet.
  virtual RangeSet frames_under_way(const Sender& sender) const = 0;
  /// The sender can no longer write the slots that its machine has in use.
  virtual void reclaim(Sender& sender) = 0;
  virtual void answer(std::uint64_t id, const std::string& fate, TimePoint now) = 0;
  /// Gives credits, hands frames on, and sets the outcome when it is known.
  virtual void act(TimePoint now) = 0;

  /// For a hello that continues the stream of `sender`.
  Admission judge_return(std::size_t sender, const Hello& hello) const;
  /// For a hello with another stream.
  Admission judge_stranger(TimePoint now) const;
  /// The ID after the last that a sender which has ended should have sent or announced, if that is known.
  std::optional<std::uint64_t> promised_end(const Sender& sender) const;
  void publish(const Arrival& arrival);
  /// `fate` for the sender's frames among `ids` that have none yet, whether or not it has sent them.
  static void tell(Sender& sender, Range ids, const std::string& fate);

  std::vector<Sender> senders_;
  Duration timeout_;
  std::optional<StreamInfo> stream_;
  std::optional<Outcome> outcome_;
  Accept terms_;
  /// How many runs of IDs a history may have.
  std::size_t most_runs_ = kMaxHoles;
  std::deque<std::uint32_t> free_slots_;
  /// Handed on, and not done yet.
  std::uint64_t under_way_ = 0;
  std::uint64_t duplicates_ = 0;
  std::uint64_t incomplete_ = 0;
  Actions actions_;

 private:
  void take_news(Sender& sender, TimePoint now);
  void count_damage(Sender& sender, std::uint64_t id);
  void say_last_word(Sender& sender);

  Doubts doubts_;
  bool stopping_ = false;
  std::optional<Outcome> conclusion_;
  TimePoint concluded_at_;
  std::map<std::pair<const Sender*, std::uint64_t>, int> damage_;
  std::uint64_t checksum_failures_ = 0;
  std::optional<TimePoint> full_since_;
  Duration credit_wait_{};
};

/// For whole frames from one sender.
std::unique_ptr<Collector> make_frame_collector(Duration timeout);

struct BandOptions {
  std::size_t senders = 2;
  /// Of the whole frame. By default the bands are of equal height.
  std::optional<Shape> shape;
  /// How long the oldest frame waits for a band.
  Duration deadline{};
  bool drop_incomplete = false;
};

/// For frames of which each sender has a band of rows.
std::unique_ptr<Collector> make_band_collector(const BandOptions& options, Duration timeout);

}  // namespace framewire::protocol
