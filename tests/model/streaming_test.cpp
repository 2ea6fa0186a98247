// The verbs link while frames flow: visibility, queue space, long frames and failures.
#include "tests/model/model_fixture.h"

namespace framewire::model {
namespace {

#ifdef __SANITIZE_ADDRESS__
// A million would take a minute there.
constexpr std::uint64_t kManyFrames = 100'000;
#else
constexpr std::uint64_t kManyFrames = 1'000'000;
#endif

class Streaming : public ModelTest {
 protected:
  Transfer into_unordered_gpu(bool can_flush) {
    FakeGpuTraits traits;
    traits.properties.orders_remote_writes = false;
    traits.properties.can_flush_remote_writes = can_flush;
    return {{fake_gpu()}, {fake_gpu(traits)}, {{16}}, 200};
  }
};

TEST_F(Streaming, HiddenWritesAreFlushedByCuda) {
  EXPECT_EQ(deliver(into_unordered_gpu(true)).receiver.data_path, "gpudirect-dmabuf");
  EXPECT_EQ(nic.counters().rdma_reads, 0);
}

TEST_F(Streaming, HiddenWritesAreFlushedByALoopbackRead) {
  EXPECT_EQ(deliver(into_unordered_gpu(false)).receiver.data_path, "gpudirect-dmabuf");
  EXPECT_GT(nic.counters().rdma_reads, 0);
}

TEST_F(Streaming, ReportedOrderIsTrustedOnlyFromHopperOnAndWithoutC2c) {
  for (const auto& [capability, on_grace, reads] : {std::tuple{90, false, false},
                                                    {120, false, false},
                                                    {80, false, true},
                                                    {89, false, true},
                                                    {90, true, true}}) {
    SCOPED_TRACE(capability);
    FakeGpuTraits traits;
    traits.properties.can_flush_remote_writes = true;
    traits.properties.compute_capability = capability;
    traits.properties.coherent_with_host = on_grace;
    const auto before = nic.counters().rdma_reads;
    EXPECT_EQ(deliver({{fake_gpu()}, {fake_gpu(traits)}, {{16}}, 50}).receiver.data_path, "gpudirect-dmabuf");
    EXPECT_EQ(nic.counters().rdma_reads > before, reads);
  }
}

TEST_F(Streaming, GpuThatCannotBeFlushedIsStaged) {
  nic.set({.gpu_reads_fail = true});
  EXPECT_TRUE(mentions(deliver(into_unordered_gpu(false)).receiver.fallbacks,
                       {"-> staged", "RDMA READ of GPU memory", "status 11", "ACS"}));
}

TEST_F(Streaming, TinyFramesNeverMakeTheCpuTouchGpuMemory) {
  for (const std::uint64_t bytes : {1, 16, 64}) {
    const auto [sender, receiver] = deliver({{fake_gpu()}, {fake_gpu()}, {{bytes}}});
    EXPECT_EQ(sender.data_path, "gpudirect-dmabuf");
    EXPECT_EQ(receiver.data_path, "gpudirect-dmabuf");
  }
}

TEST_F(Streaming, CreditsOvertakeCompletionsForAMillionFrames) {
  nic.set({.send_completions_lag = true});
  deliver({{.slots = "1020"}, {.slots = "1024"}, {{16}}, kManyFrames});
  EXPECT_GT(nic.counters().overtaken_completions, 0);
  // The credits allowed 2040 requests at once, and the queue has room for 256.
  EXPECT_GT(nic.counters().fullest_send_queue, 200);
}

TEST_F(Streaming, FramesLongerThanThePortsLargestMessageAreSplit) {
  constexpr std::uint32_t kLargest = kMiB;
  nic.set({.largest_message = kLargest});
  for (const std::uint64_t bytes : {kLargest, kLargest + 1, 3 * kLargest})
    deliver({{fake_gpu()}, {fake_gpu()}, {{bytes}}, 7});
  EXPECT_EQ(nic.counters().longest_message, kLargest);
}

TEST_F(Streaming, FrameOfMorePiecesThanTheSendQueueHolds) {
  nic.set({.largest_message = 4 * kKiB});
  const auto [sender, receiver] = deliver({{fake_gpu()}, {fake_gpu()}, {{2 * kMiB + 1}}, 7});
  EXPECT_EQ(sender.data_path, "gpudirect-dmabuf");
  EXPECT_EQ(receiver.data_path, "gpudirect-dmabuf");
}

TEST_F(Streaming, DataMayPrecedeTheEstablishedEvent) {
  nic.set({.ready_message_is_lost = true});
  const Transfer transfer;
  deliver(transfer);
  EXPECT_EQ(nic.counters().frames, transfer.frames);
}

TEST_F(Streaming, FailedCompletionIsExplained) {
  nic.set({.failing_frame = {{10, IBV_WC_LOC_PROT_ERR, 0x51}}});
  const auto [sender, receiver] = run_transfer({{fake_gpu()}, {}});
  EXPECT_EQ(sender.status, Status::failed);
  EXPECT_TRUE(mentions(sender.error, {"the RDMA WRITE of a frame failed", "local protection error",
                                      "status 4", "vendor code 81 = 0x51", "Likely cause", "ACS", "IOMMU"}));
  EXPECT_EQ(receiver.status, Status::failed);
  EXPECT_TRUE(mentions(receiver.error, {"lost the sender"}));
  EXPECT_EQ(receiver.completed, 10);
}

TEST_F(Streaming, LossyFabricIsExplained) {
  nic.set({.failing_frame = {{10, IBV_WC_RETRY_EXC_ERR, 0x81}}});
  EXPECT_TRUE(mentions(run_transfer({}).sender.error,
                       {"retry counter exceeded", "status 12", "129 = 0x81", "MTUs differ", "'tos'"}));
}

TEST_F(Streaming, RefusedWriteIsExplainedAtBothEnds) {
  nic.set({.failing_frame = {{10, IBV_WC_REM_ACCESS_ERR, 0x88}}});
  const auto [sender, receiver] = run_transfer({{}, {fake_gpu()}});
  EXPECT_TRUE(mentions(sender.error, {"remote access error", "136 = 0x88", "ACS"}));
  EXPECT_TRUE(mentions(receiver.error, {"access violation", "a write that this host could not take"}));
  EXPECT_EQ(receiver.completed, 10);
}

TEST_F(Streaming, DeviceRemovalIsNamedAtBothEnds) {
  nic.set({.removed_after_frames = 10});
  const auto [sender, receiver] = run_transfer({{fake_gpu()}, {fake_gpu()}});
  for (const EndResult& end : {sender, receiver}) {
    EXPECT_EQ(end.status, Status::failed);
    EXPECT_TRUE(mentions(end.error, {"DEVICE_REMOVAL", "the NIC was removed"}));
  }
  EXPECT_EQ(receiver.completed, 10);
}

TEST_F(Streaming, FramesInGpuRingsSurviveANewConnectionsTestOfThePath) {
  nic.set({.removed_after_frames = 10});
  const auto [sender, receiver] =
      run_transfer({.sender = {fake_gpu()}, .receiver = {fake_gpu()}, .reconnect = true});
  for (const EndResult& end : {sender, receiver}) {
    EXPECT_EQ(end.status, Status::ok) << end.error;
    EXPECT_EQ(end.completed, Transfer().frames);
    EXPECT_EQ(end.data_path, "gpudirect-dmabuf");
  }
}

}  // namespace
}  // namespace framewire::model
