// An RDMA sender that writes too little, or to the wrong place. The step `compare` fails on any wrong byte.
#include "tests/model/model_fixture.h"

namespace framewire::model {
namespace {

using Fault = Hardware::StrayFrame::Fault;

enum class Landing { host, fake_gpu, staged, real_gpu };

class StrayWrites : public ModelTest, public testing::WithParamInterface<Landing> {
 protected:
  static constexpr std::uint64_t kStray = 10;

  void SetUp() override {
    ModelTest::SetUp();
    if (GetParam() == Landing::real_gpu && count_gpus().count == 0) GTEST_SKIP() << count_gpus().reason;
    if (GetParam() != Landing::host)
      transfer.receiver.gpu = GetParam() == Landing::real_gpu ? attach_by_copies(open_gpu(0)) : fake_gpu();
    if (GetParam() == Landing::staged) transfer.receiver.gpudirect = "off";
  }

  void spoil(Fault fault) { nic.set({.stray_frame = {{nic.counters().frames + kStray, fault}}}); }

  Transfer transfer;
};

TEST_P(StrayWrites, MarksCatchThemWithoutChecksums) {
  transfer.checksums = false;
  deliver(transfer);
  for (const Fault fault : {Fault::short_by_a_word, Fault::lacks_a_block, Fault::goes_to_the_last_slot}) {
    spoil(fault);
    const auto [sender, receiver] = run_transfer(transfer);
    EXPECT_EQ(sender.status, Status::failed);
    EXPECT_EQ(receiver.status, Status::failed);
    EXPECT_LE(receiver.completed, kStray);
    if (fault != Fault::goes_to_the_last_slot) {
      EXPECT_TRUE(mentions(receiver.error, {"frame 10 left 1 of its slot's 25 blocks unwritten"}));
    }
  }
}

TEST_P(StrayWrites, ChecksumsHaveAShortFrameSentAgain) {
  for (const Fault fault : {Fault::short_by_a_word, Fault::lacks_a_block}) {
    spoil(fault);
    EXPECT_EQ(deliver(transfer).receiver.checksum_failures, 1);
  }
}

TEST_P(StrayWrites, VerifiedFrameThatIsWrittenOverFailsTheStream) {
  if (GetParam() == Landing::staged)
    GTEST_SKIP() << "a verified frame has left the ring that the sender writes";
  // So that the last is verified, and still in the steps, when the stray one comes. On a host that is too
  // busy for that, both fail their checksums and come again.
  transfer.pace = 20;
  transfer.slow_frame = kStray - 1;
  spoil(Fault::goes_to_the_last_slot);
  const auto [sender, receiver] = run_transfer(transfer);
  EXPECT_TRUE(mentions(receiver.error, {"wrote over frame 9 after it was verified"}) ||
              receiver.checksum_failures == 2)
      << receiver.error;
  EXPECT_EQ(sender.status, receiver.status);
}

INSTANTIATE_TEST_SUITE_P(Into, StrayWrites,
                         testing::Values(Landing::host, Landing::fake_gpu, Landing::staged,
                                         Landing::real_gpu));

}  // namespace
}  // namespace framewire::model
