// `roce` on RC and by SEND, its ways into GPU memory, and how its streams end.
#include "tests/model/roce_fixture.h"

namespace framewire::model {
namespace {

class RoceModes : public RoceTest, public testing::WithParamInterface<RingIn> {
 protected:
  void SetUp() override {
    ModelTest::SetUp();
    if (!place_ring(GetParam())) GTEST_SKIP() << count_gpus().reason;
  }

  /// The sink does not begin until the sender has been told to wait.
  void hold_sink_until_refused() {
    setup.before_keeping = [this](std::uint64_t /*id*/) { await([this] { return firmware->refusals > 0; }); };
  }

  void expect_failure(std::uint64_t completed, std::initializer_list<const char*> words) {
    const Report& report = node->finish();
    expect_exact(report);
    EXPECT_EQ(report.outcome.status, Status::failed);
    EXPECT_TRUE(mentions(report.outcome.failure.message, words));
    EXPECT_EQ(report.frames.completed(), completed);
    EXPECT_FALSE(report.tail_is_known);
  }
};

TEST_P(RoceModes, RcSenderIsHeldBackAndLosesNothing) {
  hold_sink_until_refused();
  for (const std::string& keys :
       {trailer_of(""), whole_trailer(), "immediate: none, check: none, " + trailer_of("")}) {
    start("transport: rc, slots: 4, frames: 50, " + keys);
    firmware->write_whole(50);
    expect_end(50, {});
  }
}

TEST_P(RoceModes, RcSenderThatSkipsSlotsSpoilsNothing) {
  hold_sink_until_refused();
  start("transport: rc, slots: 8, frames: 140, " + trailer_of(""));
  for (std::uint64_t gap = 0; gap < 10; ++gap) {
    firmware->skip(gap);
    firmware->write_whole(9);
  }
  firmware->write_whole(20);
  const Report& report = node->finish();
  expect_exact(report);
  EXPECT_EQ(report.frames.dropped_by_reason().at(kRoceMissing), 45);
  EXPECT_TRUE(node->frames.contains(0));
}

TEST_P(RoceModes, RcErrorKeepsWhatCameBefore) {
  start("transport: rc, slots: 16, " + trailer_of(""));
  firmware->write_whole(5);
  const std::array<std::byte, 8> bytes{};
  EXPECT_EQ(firmware->transmit({.payload = bytes, .address = 0, .rkey = 1}), WireFate::refused);
  expect_failure(5, {"queue pair has failed", "access violation", "key"});
}

TEST_P(RoceModes, FramesComeAsSeveralSends) {
  hold_sink_until_refused();
  // The last SEND is short enough for a NIC to hand it to the CPU.
  setup.frame_bytes = 4 * kKiB;
  start("transport: rc, mode: send, message_bytes: 1024, immediate: none, slots: 3, frames: 40, " +
        whole_trailer());
  for (int frame = 0; frame < 39; ++frame) {
    if (frame == 20) firmware->skip(1);
    firmware->send(1024, false);
  }
  expect_end(40, {{kRoceMissing, 1}});
}

TEST_P(RoceModes, SendsAreLostWholeOrComeShort) {
  start("mode: send, slots: 16, frames: 8, " + trailer_of(""));
  const std::size_t whole = setup.frame_bytes + Firmware::kTrailerBytes;
  for (int frame = 0; frame < 6; ++frame)
    firmware->send(whole, true, frame % 3 == 0 ? std::optional<std::size_t>(frame) : std::nullopt);
  firmware->transmit({.payload = noise_frame(6, 100), .immediate = 6});
  firmware->skip(1);
  firmware->send(whole, true);
  expect_end(8, {{kRoceMissing, 2}, {kRoceIncomplete, 1}});
}

TEST_P(RoceModes, FramesAreStagedWhereWritesVanish) {
  if (setup.gpu == nullptr) GTEST_SKIP() << "host memory needs no direct path";
  nic.set({.gpu_writes_vanish = true});
  start("transport: rc, slots: 4, frames: 12, " + trailer_of(Firmware::kCrc));
  for (int frame = 0; frame < 12; ++frame)
    firmware->write(frame == 9 ? Firmware::Loss{.packets = {3}} : Firmware::Loss{});
  expect_end(12, {{kRoceIncomplete, 1}});
  EXPECT_EQ(link().data_path, "staged");
  EXPECT_EQ(link().staged_bytes, 12 * setup.frame_bytes);
  EXPECT_TRUE(mentions(node->finish().fallbacks.at(0).reason, {"never arrived"}));
  start("gpudirect: require");
  expect_failure(0, {"gpudirect: require", "IOMMU"});
}

TEST_P(RoceModes, FramesReachLaterSteps) {
  if (setup.fake != nullptr) GTEST_SKIP() << "a fake GPU runs no steps";
  setup.watched = false;
  setup.steps = "  - {type: stats}\n";
  // Work that waits for a doorbell must not hold up the copies that would ring it.
  if (setup.gpu != nullptr) setup.dispatch = "doorbell";
  start("transport: rc, slots: 8, frames: 100, " + trailer_of(Firmware::kCrc));
  firmware->write_whole(100);
  double sum = 0;
  for (std::uint64_t serial = 0; serial < 100; ++serial) {
    for (const std::byte byte : noise_frame(serial, setup.frame_bytes)) sum += std::to_integer<int>(byte);
  }
  const Report& report = node->finish();
  ASSERT_EQ(report.frames.completed(), 100) << report.outcome.failure.message;
  EXPECT_EQ(report.steps.back().summary.at("sum"), sum);
}

INSTANTIATE_TEST_SUITE_P(Rings, RoceModes, testing::Values(RingIn::host, RingIn::fake_gpu, RingIn::real_gpu));

class RoceEnds : public RoceModes {};

TEST_P(RoceEnds, SilenceLeavesTheLastFramesMissingOrUnknown) {
  for (const bool counted : {true, false}) {
    start(fmt::format("slots: 8, timeout: 0.2, {}{}", counted ? "frames: 5, " : "", whole_trailer()));
    firmware->write({});
    expect_end(counted ? 5 : 1, counted ? Drops{{kRoceMissing, 4}} : Drops{});
    EXPECT_EQ(node->finish().tail_is_known, counted);
  }
}

TEST_P(RoceEnds, StopKeepsFramesThatAwaitTheirProof) {
  start("slots: 8, " + trailer_of(""));
  firmware->write_whole(3);
  expect_exact(node->stop());
  EXPECT_EQ(node->frames.size(), 3);
}

TEST_P(RoceEnds, SendersThatDisagreeWithTheConfigAreExplained) {
  const std::vector<std::byte> bytes = noise_frame(0, 8 * kKiB);
  const auto part = [&](std::size_t length) { return std::span(bytes).first(length); };
  start("connect_timeout: 0.01");
  expect_failure(0, {"no frame came", "connect_timeout"});
  start("slots: 4, immediate: {slot: [0, 8], count: [8, 32]}");
  firmware->transmit({.address = 0, .immediate = 4});
  expect_failure(0, {"names slot 4", "'slots'"});
  start("mode: send");
  firmware->transmit({.address = 0, .immediate = 0});
  expect_failure(0, {"mode: write"});
  start("mode: send");
  firmware->transmit({.payload = part(100)});
  expect_failure(0, {"immediate: none"});
  start("mode: send");
  firmware->transmit({.payload = bytes, .immediate = 0});
  expect_failure(0, {"longer than its place"});
  start("mode: send, transport: rc, message_bytes: 1024");
  firmware->transmit({.payload = part(1000), .immediate = 0});
  expect_failure(0, {"1000 bytes in place of 1024"});
  start("mode: send, transport: rc, message_bytes: 1024");
  for (const std::uint32_t count : {0, 1}) firmware->transmit({.payload = part(1024), .immediate = count});
  expect_failure(0, {"different counts"});
}

TEST_P(RoceEnds, GpuDirectCannotBeRequiredOfHostMemory) {
  start("gpudirect: require, connect_timeout: 0.01");
  expect_failure(0, {"'gpudirect' is 'require'", "'memory: gpu'"});
}

TEST_P(RoceEnds, NoStreamHasToAddToTheEnvironment) {
  EXPECT_NE(std::getenv("MLX5_SCATTER_TO_CQE"), nullptr);  // NOLINT(concurrency-mt-unsafe)
}

INSTANTIATE_TEST_SUITE_P(Rings, RoceEnds, testing::Values(RingIn::host));

}  // namespace
}  // namespace framewire::model
