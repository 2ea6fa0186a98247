#include <gmock/gmock.h>

#include <random>

#include "pipeline/transport/protocol/codec.h"
#include "pipeline/transport/protocol/collector.h"
#include "pipeline/transport/protocol/distributor.h"
#include "pipeline/transport/protocol/handshake.h"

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
                                 Accept{1, ChecksumKind::xxh3, 3, 4, 5, 6},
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
                                 Proof{{3, 4}},
                                 Settled{{{1, 2}}, "late"},
                                 Floor{9, 10, {3, {{"late", 6}}}},
                                 Bye{},
                                 Account{7, {1, {{"vetoed", 2}}}},
                                 Doubts{{{1, 2}}, 3, Doubt::blank},
                                 Lost{"why"},
                                 Attribute{"name", "piece"},
                                 Declaration{1, 2, 3, "angle", "deg"},
                                 Fields{7, {8, 9}, 10},
                                 Identity{11, "rdma://192.0.2.1:7471"},
                                 Join{},
                                 Landed{12}};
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
  const std::vector<std::size_t> expected{80 + 6 + 20 + 2,
                                          20,
                                          7,
                                          8 + 2 * 56,
                                          8 + 2 * 16,
                                          22,
                                          8,
                                          0,
                                          39,
                                          24,
                                          5,
                                          8,
                                          16,
                                          32,
                                          32,
                                          8 + 16 + 6,
                                          24 + 2 + 6 + 8,
                                          1,
                                          16 + 2 + 8 + 8,
                                          8 + 16 + 8 + 1,
                                          5,
                                          13,
                                          6 + 7 + 5,
                                          16 + 2 * 8 + 8,
                                          8 + 2 + 21,
                                          0,
                                          8};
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

class OneFrameSent : public testing::Test {
 protected:
  OneFrameSent() {
    hear(Accept{.timeout_ms = 1000, .slots = 2});
    hear(Credits{{{.number = 0, .length = 40}}});
    sender.send_frame({{5, 0}, 3});
    sender.advance(start);
    sender.outbox().clear();
  }
  void hear(Body body, std::uint64_t epoch = kEpoch) { sender.on_message({epoch, std::move(body)}, start); }

  TimePoint start;
  History history;
  SenderMachine sender{hello_for(small_stream()), history, 0, kEpoch, 5s, start};
};

TEST_F(OneFrameSent, SlotWaitsForBothTheAckAndTheLink) {
  hear(Ack{{{5, 1}}});
  EXPECT_TRUE(sender.actions().settlements.empty());
  sender.on_written(0);
  ASSERT_EQ(sender.actions().settlements.size(), 1U);
  EXPECT_EQ(sender.actions().settlements[0].slot, 3U);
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
  EXPECT_EQ(sender.state(), Machine::State::lost);
  EXPECT_THAT(sender.failure().message, HasSubstr("lost the receiver"));
}

TEST(Machines, ReceiverGivesUpOnASenderThatIgnoresAStop) {
  TimePoint now;
  ReceiverMachine receiver(hello_for(small_stream()), kEpoch, 1s, now);
  receiver.accept({.slots = 1});
  receiver.request_stop(false, now);
  for (int beat = 0; beat < 5; ++beat) {
    EXPECT_FALSE(receiver.closed());
    receiver.on_message({kEpoch, Heartbeat{}}, now += 500ms);
    receiver.advance(now);
  }
  EXPECT_THAT(receiver.failure().message, HasSubstr("did not end its stream"));
}

TEST(Distributor, ReceiverThatLeftProperlyIsNotLostWhenItHangsUpOnTheNextCall) {
  Distributor distributor(small_stream(), {.receivers = 2, .window = 4, .source_slots = 4, .timeout = 1s});
  for (const std::size_t receiver : {0, 1}) {
    SenderMachine& machine = distributor.connect(receiver, kEpoch, {});
    machine.on_message({kEpoch, Accept{.features = kResume, .timeout_ms = 1000, .slots = 2}}, {});
    machine.on_message({kEpoch, Floor{}}, {});
    distributor.on_attached(receiver);
  }
  const Distributor::Receiver& leaver = distributor.receivers()[1];
  leaver.machine->on_message({kEpoch, Stop{}}, {});
  distributor.advance({});
  leaver.machine->on_message({kEpoch, Totals{}}, {});
  distributor.disconnect(1);
  distributor.connect(1, kEpoch + 1, {}).lose({"it hung up"});
  distributor.disconnect(1);
  EXPECT_EQ(leaver.state, Distributor::Receiver::State::absent);
  EXPECT_EQ(leaver.failure.message, "");
}

TEST(Collector, RefusesAWindowThatItsStepsWouldDeadlock) {
  Hello hello = hello_for(small_stream());
  hello.window = 4;
  const auto collector = make_frame_collector(1s);
  ReceiverMachine& machine = collector->connect(0, hello, kEpoch, {});
  collector->start(2, 5, {});
  collector->on_attached(0);
  EXPECT_THAT(std::get<Refuse>(machine.outbox().at(0).body).reason,
              testing::ContainsRegex("hold 5 frames.*window is 4"));
}

TEST(Collector, PassesOverAHugeGapInEveryBandAtOnce) {
  const auto collector = make_band_collector({2, std::nullopt, 1s}, 5s);
  std::vector<ReceiverMachine*> machines;
  for (const std::uint16_t band : {0, 1}) {
    Hello hello = hello_for(small_stream());
    hello.features = kBands;
    hello.bands = 2;
    hello.band = band;
    machines.push_back(&collector->connect(band, hello, kEpoch, {}));
  }
  collector->advance({});
  collector->start(2, 0, {});
  for (const std::size_t band : {0, 1}) {
    collector->on_attached(band);
    machines[band]->on_message({kEpoch, Gap{{0, 1ULL << 60}, "shutter"}}, {});
  }
  collector->advance({});
  EXPECT_EQ(collector->actions().gaps, (std::vector<Gap>{{{0, 1ULL << 60}, "shutter"}}));
  EXPECT_TRUE(machines[1]->has_credit_for(1ULL << 60));
}

TEST(History, KeepsCountsBelowTheFloorAndLearnsOnlyWhatItLacks) {
  History history(10);
  history.note({10, 5}, "");
  history.note({13, 4}, "late");
  EXPECT_EQ(history.fate_of(14), "");
  EXPECT_EQ(history.fate_of(15), "late");
  EXPECT_EQ(history.fate_of(17), std::nullopt);
  EXPECT_EQ(history.merge({20, 0, {7, {{"late", 3}}}}), (Tally{2, {{"late", 1}}}));
  EXPECT_EQ(history.merge({20, 0, {7, {{"late", 3}}}}), Tally{});
  EXPECT_TRUE(history.above_floor().empty());
  EXPECT_FALSE(history.knows(9));
}

TEST(History, CountsOnceAFrameThatIsCompletedOnOneSideAndWithheldOnTheOther) {
  History history;
  history.note({0, 300}, "");
  EXPECT_EQ(history.merge({300, 0, {236, {{kVetoed, 64}}}}), Tally{});
  EXPECT_EQ(history.merge({310, 0, {240, {{kVetoed, 70}}}}), (Tally{0, {{kVetoed, 10}}}));
}

TEST(Handshake, OwnProofIsOfNoUseWhenPlayedBack) {
  const Token token("sixteen bytes or more");
  Handshake dialler(token, true, false);
  dialler.on_message(Message(dialler.outbox().at(0)));
  dialler.on_message(Message(dialler.outbox().at(1)));
  EXPECT_FALSE(dialler.done());
  EXPECT_EQ(dialler.refusal(), wrong_token());
}

TEST(Handshake, NoHelloIsReadBeforeTheProof) {
  Handshake listener(Token("sixteen bytes or more"), false, true);
  listener.on_message({0, Challenge{}});
  EXPECT_EQ(listener.outbox().size(), 1U);
  EXPECT_THROW(listener.on_message({kEpoch, hello_for(small_stream())}), Violation);
}

}  // namespace
}  // namespace framewire::protocol
