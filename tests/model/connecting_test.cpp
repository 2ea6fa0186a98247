// What a connection asks of rdma_cm and of its path, and several paths for one stream.
#include <gmock/gmock.h>

#include "pipeline/transport/link/rdma/path_settings.h"
#include "pipeline/transport/link/rdma/rdma_connect.h"
#include "tests/model/model_fixture.h"

namespace framewire::model {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Connecting : public ModelTest {
 protected:
  static LinkOptions at(const char* address) {
    return {.address = Address::parse(address), .role = LinkRole::receiver};
  }

  static Transfer over_two_paths(Transfer transfer) {
    transfer.second_address = "rdma://127.0.0.1:7472";
    return transfer;
  }
};

TEST_F(Connecting, NicGivesUpBeforeTheTimeoutDoesAndSoNamesTheMtu) {
  nic.set({.mtus_differ = true});
  EXPECT_TRUE(
      mentions(run_transfer({.timeout = 3.7}).sender.error, {"retry counter exceeded", "MTUs differ"}));
  EXPECT_EQ(rdma::ack_timeout_for(5s), 16);
  EXPECT_EQ(rdma::ack_timeout_for(10ms), 14);
  EXPECT_EQ(rdma::ack_timeout_for(24h), 17);
}

TEST_F(Connecting, WriteThatOutlastsTheTimeoutIsNoLoss) {
  nic.set({.frame_time = 3s});
  deliver({.frames = 1, .timeout = 2});
}

TEST_F(Connecting, EachEndSendsWithItsOwnTos) {
  deliver({{.keys = ", tos: 104"}, {.keys = ", tos: 106"}});
  EXPECT_EQ(nic.counters().diallers_tos, 104);
  EXPECT_EQ(nic.counters().listeners_tos, 106);
  deliver({{.keys = ", tos: 96"}, {}});
  EXPECT_EQ(nic.counters().listeners_tos, 96);
}

TEST_F(Connecting, EventsOfAnotherLibrarysQueuePairArePassedOver) {
  nic.set({.strangers_queue_pair_fails = true});
  deliver({.pace = 200});
}

TEST_F(Connecting, BusyPortIsCalledBusyWhicheverHasTheWildcard) {
  for (const char* first : {"rdma://0.0.0.0:7471", "rdma://127.0.0.1:7471"}) {
    const auto listener = listen_rdma(at(first));
    for (const char* second : {"rdma://0.0.0.0:7471", "rdma://127.0.0.1:7471"})
      EXPECT_THAT([&] { listen_rdma(at(second)); },
                  ThrowsMessage<RunError>(HasSubstr("stop the program that listens")));
  }
}

TEST_F(Connecting, IwarpIsNoRdma) {
  nic.set({.speaks_iwarp = true});
  const LinkOptions options = at("rdma://127.0.0.1:7471");
  RunControl control;
  Waker waker;
  EXPECT_THAT([&] { listen_rdma(options); }, ThrowsMessage<NoRdma>(HasSubstr("iWARP")));
  EXPECT_THAT(([&] { dial_rdma(options, {Clock::now() + 30s, control, waker}); }),
              ThrowsMessage<NoRdma>(HasSubstr("iWARP")));
}

TEST_F(Connecting, CallerThatGaveUpIsNoFaultOfTheDevice) {
  const auto listener = listen_rdma(at("rdma://127.0.0.1:7471"));
  RunControl control;
  Waker waker;
  EXPECT_THROW(
      dial_rdma({.address = Address::parse("rdma://127.0.0.1:7471")}, {Clock::now(), control, waker}),
      Unreachable);
  EXPECT_EQ(listener->poll().link, nullptr);
}

TEST_F(Connecting, TwoPathsFillOneGpuRingWithMarksOrChecksums) {
  for (const bool checksums : {false, true}) {
    for (const char* gpudirect : {"require", "off"}) {
      const auto [sender, receiver] = deliver(over_two_paths({.sender = {fake_gpu(), gpudirect},
                                                              .receiver = {fake_gpu(), gpudirect},
                                                              .frames = 200,
                                                              .checksums = checksums}));
      EXPECT_THAT(sender.frames, testing::ElementsAre(testing::Gt(0), testing::Gt(0)));
      EXPECT_EQ(receiver.checksum_failures, 0);
    }
  }
}

TEST_F(Connecting, FrameThatFailsOnAnyPathComesOnce) {
  for (const std::uint64_t frame : {20, 21, 22}) {
    nic.set({.failing_frame = {{nic.counters().frames + frame, IBV_WC_RETRY_EXC_ERR, 0x81}}});
    EXPECT_EQ(deliver(over_two_paths({.frames = 60, .reconnect = true})).sender.reconnects, 1);
  }
}

TEST_F(Connecting, ShortFrameIsCaughtOnEitherPath) {
  for (const std::uint64_t frame : {20, 21, 22, 23}) {
    const auto stray = [&] {
      nic.set({.stray_frame = {{nic.counters().frames + frame, Hardware::StrayFrame::Fault::lacks_a_block}}});
    };
    stray();
    EXPECT_TRUE(mentions(run_transfer(over_two_paths({.frames = 60, .checksums = false})).receiver.error,
                         {"unwritten"}));
    stray();
    EXPECT_EQ(deliver(over_two_paths({.frames = 60})).receiver.checksum_failures, 1);
  }
}

TEST_F(Connecting, PathsShareASmallBar1) {
  FakeGpuTraits traits;
  traits.properties.bar1_bytes = 76 * kMiB;
  const EndResult receiver =
      deliver(over_two_paths({{}, {.gpu = fake_gpu(traits), .slots = "auto"}, {{2 * kMiB}}, 30})).receiver;
  EXPECT_EQ(receiver.slots, 3);
  EXPECT_EQ(receiver.data_path, "gpudirect-dmabuf");
}

}  // namespace
}  // namespace framewire::model
