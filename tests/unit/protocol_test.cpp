#include <gmock/gmock.h>

#include <deque>
#include <numeric>
#include <random>

#include "pipeline/protocol/codec.h"
#include "pipeline/protocol/receiver_machine.h"
#include "pipeline/protocol/sender_machine.h"

namespace framewire::protocol {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::uint64_t kEpoch = 77;

StreamInfo small_stream() {
  StreamInfo stream;
  stream.name = "scan";
  stream.metadata = {{"kind", "dark"}, {"", "é"}};
  stream.format = {{4, 5}, DType::u16};
  return stream;
}

std::vector<Message> one_of_each() {
  const std::vector<Body> bodies{hello_for(small_stream()),
                                 Accept{1, 2, 3, 4, 5, 6},
                                 Refuse{RefusalCode::version, "why"},
                                 Credits{{{1, 2, 3, 4, 5, 0, {6, 7, 8, 9}}, {}}},
                                 Ack{{{1, 2}, {9, 1}}},
                                 Gap{{3, 4}, "full"},
                                 Heartbeat{},
                                 Stop{},
                                 End{1, 2, 3, 4, Status::failed, "disk"},
                                 Totals{1, 2, 3},
                                 Abort{"why"},
                                 Resend{8},
                                 ReturnCredits{{5, 6}},
                                 Challenge{{1, 2}},
                                 Proof{{3, 4}}};
  std::vector<Message> messages;
  messages.reserve(bodies.size());
  for (const Body& body : bodies) messages.push_back({kEpoch, body});
  return messages;
}

TEST(Codec, EveryMessageSurvivesBeingCutAnywhere) {
  const std::vector<Message> sent = one_of_each();
  ASSERT_EQ(sent.size(), std::variant_size_v<Body>);
  std::vector<std::byte> bytes;
  for (const Message& message : sent) encode(message, bytes);
  for (const std::size_t piece : {1, 7, 16, 1000}) {
    Decoder decoder;
    std::vector<Message> received;
    for (std::size_t at = 0; at < bytes.size(); at += piece) {
      decoder.feed(std::span(bytes).subspan(at, std::min(piece, bytes.size() - at)));
      while (auto message = decoder.next()) received.push_back(*message);
    }
    EXPECT_TRUE(received == sent) << piece;
  }
}

TEST(Codec, BodiesHaveTheirDocumentedSizes) {
  const std::vector<std::size_t> expected{
      80 + 6 + 20 + 2, 20, 7, 8 + 2 * 56, 8 + 2 * 16, 22, 8, 0, 39, 24, 5, 8, 16, 32, 32};
  std::vector<std::size_t> sizes;
  for (const Message& message : one_of_each()) {
    std::vector<std::byte> bytes;
    encode(message, bytes);
    sizes.push_back(bytes.size() - kMessageHeaderBytes);
  }
  EXPECT_EQ(sizes, expected);
}

TEST(Codec, DamagedBytesGiveMessagesOrAViolation) {
  std::vector<std::byte> clean;
  for (const Message& message : one_of_each()) encode(message, clean);
  std::mt19937 random(3);
  int violations = 0;
  for (int round = 0; round < 2000; ++round) {
    std::vector<std::byte> bytes = clean;
    bytes[random() % bytes.size()] = static_cast<std::byte>(random());
    Decoder decoder;
    decoder.feed(bytes);
    try {
      for (std::size_t count = 0; decoder.next(); ++count) ASSERT_LT(count, bytes.size());
    } catch (const Violation&) {
      ++violations;
    }
  }
  EXPECT_GT(violations, 100);
}

/// Two machines, and a link and steps that take as long as a random schedule says.
class Schedule {
 public:
  explicit Schedule(unsigned seed)
      : random_(seed),
        window_(1 + random_() % 6),
        holder_(1 + random_() % 5),
        next_id_((1ULL << 32) - random_() % 40),
        sender_(small_stream(), window_, kEpoch, 5s, now_),
        free_sources_(8) {
    std::iota(free_sources_.begin(), free_sources_.end(), 0);
  }

  void run() {
    for (int turn = 0; !sender_.closed(); ++turn) {
      ASSERT_LT(turn, 100000) << "no progress";
      now_ += 100us;
      constexpr std::array kEvents{&Schedule::produce,    &Schedule::pass_forward,   &Schedule::pass_back,
                                   &Schedule::pass_frame, &Schedule::complete_write, &Schedule::process};
      (this->*kEvents.at(random_() % kEvents.size()))();
      advance();
    }
    EXPECT_FALSE(sender_.failure());
    EXPECT_EQ(arrived_, offered_);
    EXPECT_EQ(gaps_seen_, gaps_made_);
    EXPECT_EQ(free_sources_.size(), 8U);
  }

 private:
  void produce() {
    if (offered_.size() == 40) return sender_.end({});
    if (!sender_.accepted() || free_sources_.empty()) return;
    if (random_() % 8 == 0) {
      ++gaps_made_;
      return sender_.skip({next_id_++, 1}, "receiver_full");
    }
    offered_.push_back(next_id_);
    sender_.offer({next_id_++, 0}, take_any(free_sources_));
  }

  void pass_forward() {
    if (!forward_.empty()) receiver_.on_message(take_first(forward_), now_);
    if (receiver_.stream() && !std::exchange(accepted_, true))
      receiver_.accept(static_cast<std::uint32_t>(holder_.size()));
  }
  void pass_back() {
    if (!back_.empty()) sender_.on_message(take_first(back_), now_);
  }
  void pass_frame() {
    if (on_wire_.empty()) return;
    const auto write = take_first(on_wire_);
    uncompleted_.push_back(write.header.credit);
    receiver_.on_frame(write.header, now_);
  }
  void complete_write() {
    if (!uncompleted_.empty()) sender_.on_written(take_first(uncompleted_));
  }

  void process() {
    if (!held_slots_.empty() && random_() % 2 == 0) {
      const std::uint32_t slot = take_any(held_slots_);
      holder_[slot].reset();
      receiver_.on_slot_free(slot);
    } else if (!undone_.empty()) {
      receiver_.on_frame_done(take_any(undone_));
    } else if (receiver_.sender_outcome()) {
      receiver_.conclude({});
    }
  }

  void advance() {
    sender_.advance(now_);
    receiver_.advance(now_);
    for (Message& message : std::exchange(sender_.outbox(), {})) forward_.push_back(std::move(message));
    for (Message& message : std::exchange(receiver_.outbox(), {})) back_.push_back(std::move(message));
    const auto sent = std::exchange(sender_.actions(), {});
    for (const std::uint32_t slot : sent.delivered_slots) free_sources_.push_back(slot);
    unsettled_ += sent.writes.size() - sent.delivered_slots.size();
    EXPECT_LE(unsettled_, window_);
    for (const auto& write : sent.writes) {
      EXPECT_FALSE(holder_.at(write.credit.slot)) << "a slot was written while in use";
      holder_[write.credit.slot] = write.header.id;
      on_wire_.push_back(write);
    }
    const auto received = std::exchange(receiver_.actions(), {});
    gaps_seen_ += received.gaps.size();
    for (const auto& arrival : received.arrivals) {
      EXPECT_EQ(holder_[arrival.slot], arrival.frame.id);
      arrived_.push_back(arrival.frame.id);
      undone_.push_back(arrival.frame.id);
      held_slots_.push_back(arrival.slot);
    }
  }

  template <class T>
  static T take_first(std::deque<T>& items) {
    T item = std::move(items.front());
    items.pop_front();
    return item;
  }
  template <class T>
  T take_any(std::deque<T>& items) {
    std::swap(items.front(), items[random_() % items.size()]);
    return take_first(items);
  }

  std::mt19937 random_;
  TimePoint now_;
  std::uint32_t window_;
  std::vector<std::optional<std::uint64_t>> holder_;
  std::uint64_t next_id_;
  SenderMachine sender_;
  ReceiverMachine receiver_{5s, now_};
  bool accepted_ = false;
  std::deque<std::uint32_t> free_sources_, held_slots_;
  std::deque<Message> forward_, back_;
  std::deque<SenderMachine::Write> on_wire_;
  std::deque<std::uint64_t> uncompleted_, undone_;
  std::vector<std::uint64_t> offered_, arrived_;
  std::size_t unsettled_ = 0, gaps_made_ = 0, gaps_seen_ = 0;
};

TEST(Machines, DeliverEveryFrameOnceUnderAnySchedule) {
  for (unsigned seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Schedule(seed).run();
  }
}

class OneFrameSent : public testing::Test {
 protected:
  OneFrameSent() {
    hear(Accept{.timeout_ms = 1000, .slots = 2});
    hear(Credits{{{.number = 0, .length = 40}}});
    sender.offer({5, 0}, 3);
    sender.advance(start);
    sender.outbox().clear();
  }
  void hear(Body body, std::uint64_t epoch = kEpoch) { sender.on_message({epoch, std::move(body)}, start); }

  TimePoint start;
  SenderMachine sender{small_stream(), 4, kEpoch, 5s, start};
};

TEST_F(OneFrameSent, SlotWaitsForBothTheAckAndTheLink) {
  hear(Ack{{{5, 1}}});
  EXPECT_TRUE(sender.actions().delivered_slots.empty());
  sender.on_written(0);
  EXPECT_EQ(sender.actions().delivered_slots, std::vector<std::uint32_t>{3});
}

TEST_F(OneFrameSent, BrokenRulesAreViolations) {
  EXPECT_THAT([&] { hear(Ack{{{6, ~0ULL}}}); },
              ThrowsMessage<Violation>(HasSubstr("frame 6, which is not outstanding")));
  EXPECT_THAT([&] { hear(Credits{{{.number = 9, .length = 40}}}); },
              ThrowsMessage<Violation>(HasSubstr("credit 9")));
  EXPECT_THAT([&] { hear(Credits{{{.number = 1, .length = 41}}}); },
              ThrowsMessage<Violation>(HasSubstr("41 bytes")));
  EXPECT_THAT([&] { hear(Heartbeat{}, kEpoch + 1); }, ThrowsMessage<Violation>(HasSubstr("epoch")));
  EXPECT_THAT([&] { hear(Totals{}); }, ThrowsMessage<Violation>(HasSubstr("out of turn")));
}

TEST_F(OneFrameSent, BeatsForThePeersTimeoutAndJudgesByItsOwn) {
  EXPECT_EQ(sender.deadline(), start + 200ms);
  sender.advance(start + 4999ms);
  EXPECT_TRUE(std::holds_alternative<Heartbeat>(sender.outbox().at(0).body));
  EXPECT_FALSE(sender.closed());
  sender.advance(start + 5s);
  ASSERT_TRUE(sender.failure());
  EXPECT_THAT(sender.failure()->message, HasSubstr("lost the receiver"));
}

TEST(Machines, ReceiverGivesUpOnASenderThatIgnoresAStop) {
  TimePoint now;
  ReceiverMachine receiver(1s, now);
  receiver.on_message({kEpoch, hello_for(small_stream())}, now);
  receiver.accept(1);
  receiver.request_stop(now);
  for (int beat = 0; beat < 5; ++beat) {
    EXPECT_FALSE(receiver.closed());
    receiver.on_message({kEpoch, Heartbeat{}}, now += 500ms);
    receiver.advance(now);
  }
  ASSERT_TRUE(receiver.failure());
  EXPECT_THAT(receiver.failure()->message, HasSubstr("did not end its stream"));
}

}  // namespace
}  // namespace framewire::protocol
