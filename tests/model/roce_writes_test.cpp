// `roce` under loss and laps, on UC: only exact frames come out, and the ledger has the rest.
#include <random>

#include "tests/model/roce_fixture.h"

namespace framewire::model {
namespace {

/// By marks, with the count in the immediate; by a CRC, with the slot there and the count in the trailer; and
/// by a CRC with no count beside it, which needs marks too.
enum class CheckedBy : std::uint8_t { marks, crc, both };

constexpr std::uint64_t kLap = 8;

class RoceWrites : public RoceTest, public testing::WithParamInterface<std::tuple<RingIn, CheckedBy>> {
 protected:
  void SetUp() override {
    ModelTest::SetUp();
    // Its writes land only when they are flushed.
    FakeGpuTraits traits;
    traits.properties.orders_remote_writes = false;
    if (!place_ring(std::get<RingIn>(GetParam()), traits)) GTEST_SKIP() << count_gpus().reason;
  }

  static bool has_marks() { return std::get<CheckedBy>(GetParam()) != CheckedBy::crc; }

  void begin(const std::string& keys) {
    const std::array layouts{trailer_of(""), "immediate: {slot: [0, 8]}, " + whole_trailer(),
                             trailer_of(Firmware::kCrc)};
    start(fmt::format("slots: {}, {}, {}", kLap,
                      layouts.at(static_cast<std::size_t>(std::get<CheckedBy>(GetParam()))), keys));
    firmware->names_slots = !has_marks();
    visits_ = heard_turn_ = 0;
  }

  /// In step with the receiver, so that it is never overrun.
  void step(const Firmware::Loss& loss = {}) {
    firmware->write(loss);
    if (loss.notice) return;
    const std::uint64_t turns = firmware->turn - std::exchange(heard_turn_, firmware->turn);
    node->await_visits(visits_ += has_marks() ? std::min(turns, kLap) : 1);
  }

  void steps(std::uint64_t count, const Firmware::Loss& loss = {}) {
    for (; count > 0; --count) step(loss);
  }

  /// Every packet of a frame.
  const std::set<std::size_t> all{0, 1, 2, 3, 4};

 private:
  std::uint64_t visits_ = 0;
  std::uint64_t heard_turn_ = 0;
};

TEST_P(RoceWrites, EveryPacketIsMissedOnEveryLap) {
  // A whole number of words, a frame of less than a word, odd lengths, and one that takes several blocks.
  for (const std::size_t bytes : {4096, 5, 4096 + 4, 4096 + 77, 300'007}) {
    setup.frame_bytes = bytes;
    const std::size_t last = (bytes - 1) / Firmware::kPacketBytes;
    const std::set<std::size_t> places{0, last / 2, last};
    const std::uint64_t frames = 3 * places.size() + 3;
    begin(fmt::format("frames: {}", frames));
    for (const std::size_t packet : places) {
      steps(2);
      step({.packets = {packet}});
    }
    steps(3);
    expect_end(frames, {{kRoceIncomplete, places.size()}});
    EXPECT_TRUE(mentions(link().data_path, {setup.gpu != nullptr ? "gpudirect-" : "host"}));
  }
}

TEST_P(RoceWrites, ShortPacketWithinAFrameIsMissed) {
  // The sender's first WRITE ends 8 bytes into a packet, at no round place.
  begin("frames: 3");
  step();
  step({.gap = {1040, 8}});
  step();
  expect_end(3, {{kRoceIncomplete, 1}});
}

TEST_P(RoceWrites, AnyTraceOfAnUnheardLapDeniesASilenceItsProof) {
  // The first slot after the frame's, and one in the middle. Nothing reaches the last.
  for (const std::uint64_t traced : {1, 4}) {
    std::atomic<bool> sent = false;
    setup.before_copy = [&](std::uint64_t /*copy*/) {
      await([&] { return sent.load(); });
      firmware->skip(traced - 1);
      firmware->write({.packets = {0, 1, 3, 4}, .trailer = true, .notice = true});
      firmware->skip(kLap - 1 - traced);
      firmware->write({.packets = {0, 2, 3, 4}, .trailer = true, .notice = true});
    };
    begin("frames: 9, timeout: 0.01");
    firmware->write({.packets = {1}});
    sent = true;
    expect_exact(node->finish());
    EXPECT_TRUE(node->frames.empty());
    EXPECT_EQ(node->finish().frames.offered(), 9);
  }
}

TEST_P(RoceWrites, FrameWithoutItsNoticeFillsNoHole) {
  begin("frames: 14");
  steps(2, {.notice = true});
  steps(kLap - 2);
  step({.packets = {1}});
  step({.trailer = true});
  steps(4);
  expect_end(14, {{kRoceMissing, 2}, {kRoceIncomplete, 2}});
}

TEST_P(RoceWrites, OldFrameWithItsOwnCrcIsNotNew) {
  begin("frames: 20");
  steps(3);
  step({.notice = true});
  steps(kLap - 2);
  // One slot's old frame was taken, and the next one's never was.
  steps(2, {.packets = all, .trailer = true});
  steps(8);
  expect_end(20, {{kRoceMissing, 1}, {has_marks() ? kRoceIncomplete : kRoceStale, 2}});
}

TEST_P(RoceWrites, LapWithoutNoticesIsFound) {
  begin("frames: 20");
  steps(3);
  node->await_frames(3);
  steps(kLap, {.notice = true});
  step({.packets = {2}});
  steps(8);
  // The marks of the next two slots are renewed too late to be trusted.
  expect_end(20, has_marks() ? Drops{{kRoceMissing, kLap}, {kRoceOverrun, 3}}
                             : Drops{{kRoceMissing, kLap}, {kRoceIncomplete, 1}});
}

TEST_P(RoceWrites, SenderThatComesRoundUnheardSpoilsNothing) {
  for (const Firmware::Loss& last :
       {Firmware::Loss{.packets = {0}, .trailer = true, .notice = true}, {.notice = true}}) {
    std::atomic<bool> struck = false;
    setup.before_copy = [&](std::uint64_t copy) {
      if (copy != 0) return;
      await([&] { return struck.load(); });
      for (std::uint64_t i = 1; i < kLap; ++i) firmware->write({.notice = true});
      firmware->write(last);
    };
    begin("frames: 9, timeout: 0.25");
    firmware->write({});
    struck = true;
    const Report& report = node->finish();
    expect_exact(report);
    // On the fake GPU, the later lap has not been flushed yet.
    EXPECT_TRUE(!node->frames.contains(0) || setup.fake != nullptr);
    EXPECT_EQ(report.frames.offered(), 9);
  }
}

TEST_P(RoceWrites, ReceiverThatRunsOutOfReceivesGoesOn) {
  setup.frame_bytes = 16;
  std::atomic<int> phase = 0;
  setup.before_copy = [&](std::uint64_t copy) {
    if (copy != 0) return;
    await([&] { return phase == 1; });
    firmware->write_whole(4200);
    phase = 2;
  };
  begin("frames: 100000");
  firmware->write({});
  phase = 1;
  await([&] { return phase == 2; });
  await([&] {
    firmware->write({});
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return node->kept > 2 * kLap;
  });
  const Report& report = node->stop();
  expect_exact(report);
  EXPECT_GT(report.frames.dropped_by_reason().at(kRoceOverrun), 4000);
  EXPECT_GT(node->frames.rbegin()->first, 4200);
}

TEST_P(RoceWrites, StuckSinkCostsFramesAndNoMore) {
  std::atomic<bool> stuck = true;
  setup.before_keeping = [&](std::uint64_t /*id*/) { await([&] { return !stuck; }); };
  begin("frames: 100000");
  steps(kLap);
  firmware->write_whole(5 * kLap);
  stuck = false;
  await([&] {
    firmware->write({});
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return node->kept > 2 * kLap;
  });
  const Report& report = node->stop();
  expect_exact(report);
  EXPECT_GT(report.frames.dropped(), 3 * kLap);
}

TEST_P(RoceWrites, CountThatBeginsAgainKeepsItsIds) {
  begin("frames: 60");
  steps(30);
  node->await_frames(30);
  firmware->count = 0;
  // Without a slot in the immediate, a count of 0 is in slot 0.
  if (has_marks()) firmware->turn += 2 + kLap;
  steps(30);
  expect_end(60, has_marks() ? Drops{{kRoceOverrun, 3}} : Drops{{kRoceStale, 2 * kLap}});
  EXPECT_EQ(link().reconnects, 1);
}

TEST_P(RoceWrites, CountWraps) {
  const std::uint64_t first = has_marks() ? UINT32_MAX - 4 : UINT16_MAX - 4;
  begin(fmt::format("frames: 12, first_count: {}", first));
  firmware->count = first;
  steps(4);
  steps(2, {.packets = all, .trailer = true, .notice = true});
  steps(6);
  expect_end(12, {{kRoceMissing, 2}});
}

TEST_P(RoceWrites, AnyLossAtAnyMoment) {
  constexpr std::uint64_t kFrames = 2000;
  std::mt19937 random(16);
  std::mutex sending;
  const auto send = [&](std::uint64_t frames, bool deaf) {
    for (; frames > 0; --frames) {
      Firmware::Loss loss{.trailer = random() % 20 == 0, .notice = deaf || random() % 20 == 0};
      if (random() % 4 == 0)
        loss.packets = random() % 3 == 0 ? all : std::set<std::size_t>{random() % all.size()};
      firmware->write(loss);
    }
  };
  // Rarely enough for the receiver to recover, and mostly by about a lap, which is hardest to notice.
  const auto strike = [&] {
    const std::scoped_lock lock(sending);
    const std::uint64_t frames = random() % 2 == 0 ? kLap - 2 + random() % 4 : random() % (3 * kLap);
    if (random() % 16 == 0) send(frames, random() % 3 != 0);
    return random() % setup.frame_bytes;
  };
  setup.before_copy = [&](std::uint64_t /*copy*/) { strike(); };
  setup.within_copy = strike;
  begin(fmt::format("frames: {}", kFrames));
  await([&] {
    const std::scoped_lock lock(sending);
    send(1, false);
    return node->has_ended();
  });
  const Report& report = node->finish();
  expect_exact(report);
  EXPECT_EQ(report.frames.offered(), kFrames);
}

INSTANTIATE_TEST_SUITE_P(Host, RoceWrites,
                         testing::Combine(testing::Values(RingIn::host),
                                          testing::Values(CheckedBy::marks, CheckedBy::crc,
                                                          CheckedBy::both)));
INSTANTIATE_TEST_SUITE_P(FakeGpu, RoceWrites,
                         testing::Combine(testing::Values(RingIn::fake_gpu),
                                          testing::Values(CheckedBy::marks, CheckedBy::crc)));
INSTANTIATE_TEST_SUITE_P(RealGpu, RoceWrites,
                         testing::Combine(testing::Values(RingIn::real_gpu),
                                          testing::Values(CheckedBy::marks, CheckedBy::crc,
                                                          CheckedBy::both)));

}  // namespace
}  // namespace framewire::model
