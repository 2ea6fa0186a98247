// Compressed frames between rings in GPU memory. The step `compare` fails on any wrong byte or length.
#include <fmt/core.h>

#include "pipeline/transport/link/decoding_link.h"
#include "stages/codecs/bitshuffle.h"
#include "tests/model/chunks_step.h"
#include "tests/model/model_fixture.h"

namespace framewire::model {
namespace {

using Fault = Hardware::StrayFrame::Fault;

std::uint64_t bytes_of_chunks(const Transfer& transfer) {
  std::uint64_t bytes = 0;
  for (std::uint64_t id = 0; id < transfer.frames; ++id) bytes += chunk_of(transfer.pattern(), id).size();
  return bytes;
}

/// Its parameter says whether the GPUs are real.
class Compressed : public ModelTest, public testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    ModelTest::SetUp();
    if (GetParam() && count_gpus().count == 0) GTEST_SKIP() << count_gpus().reason;
    for (End* end : {&transfer.sender, &transfer.receiver})
      end->gpu = GetParam() ? attach_by_copies(open_gpu(0)) : fake_gpu();
  }

  void spoil(std::uint64_t id, Fault fault) {
    nic.set({.stray_frame = {{nic.counters().frames + id, fault}}});
  }

  Transfer transfer{.compressed = true};
};

TEST_P(Compressed, TheNicMovesOnlyTheirOwnBytesBetweenGpus) {
  transfer.sender.gpudirect = transfer.receiver.gpudirect = "require";
  for (const bool checksums : {true, false}) {
    transfer.checksums = checksums;
    const auto moved_by = [&](std::uint64_t frames) {
      const Counters before = nic.counters();
      transfer.frames = frames;
      deliver(transfer);
      const Counters after = nic.counters();
      return std::pair(after.bytes_from_gpu - before.bytes_from_gpu,
                       after.bytes_to_gpu - before.bytes_to_gpu);
    };
    // What the tests of the path move.
    const auto [from_gpu, to_gpu] = moved_by(0);
    const auto moved = moved_by(23);
    EXPECT_EQ(moved, std::pair(from_gpu + bytes_of_chunks(transfer), to_gpu + bytes_of_chunks(transfer)));
  }
}

TEST_P(Compressed, OnlyTheirOwnBytesAreStagedWhenTheDirectPathFails) {
  nic.set({.dmabuf_error = EOPNOTSUPP, .peermem_loaded = false});
  const auto [sender, receiver] = deliver(transfer);
  for (const EndResult& end : {sender, receiver}) {
    EXPECT_EQ(end.data_path, "staged");
    EXPECT_EQ(end.staged_bytes, bytes_of_chunks(transfer));
  }
}

TEST_P(Compressed, ADamagedOneComesAgain) {
  for (const char* gpudirect : {"require", "off"}) {
    transfer.sender.gpudirect = transfer.receiver.gpudirect = gpudirect;
    for (const Fault fault : {Fault::short_by_a_word, Fault::lacks_a_block}) {
      spoil(10, fault);
      EXPECT_EQ(deliver(transfer).receiver.checksum_failures, 1);
    }
  }
}

TEST_P(Compressed, MarksCatchAHoleWithoutChecksums) {
  transfer.checksums = false;
  spoil(10, Fault::lacks_a_block);
  EXPECT_TRUE(mentions(run_transfer(transfer).receiver.error, {"frame 10 left 1 of its slot's"}));
}

TEST_P(Compressed, MarksCatchAVeryShortOneThatWentElsewhere) {
  ASSERT_LT(chunk_of(transfer.pattern(), 9).size(), kChecksumBlockBytes);
  transfer.checksums = false;
  // So that the frame that it goes over is done with.
  transfer.receiver.slots = "2";
  transfer.sender.slots = "1";
  spoil(9, Fault::goes_to_the_last_slot);
  EXPECT_TRUE(mentions(run_transfer(transfer).receiver.error, {"frame 9 left 1 of its slot's"}));
}

TEST_P(Compressed, TheySurviveANewConnection) {
  transfer.reconnect = true;
  nic.set({.removed_after_frames = 10});
  const auto [sender, receiver] = deliver(transfer);
  for (const EndResult& end : {sender, receiver}) {
    EXPECT_TRUE(mentions(end.data_path, {"gpudirect-"}));
    EXPECT_EQ(end.reconnects, 1);
  }
}

INSTANTIATE_TEST_SUITE_P(On, Compressed, testing::Bool(),
                         [](const auto& test) { return test.param ? "RealGpu" : "FakeGpu"; });

using CompressedOnHosts = ModelTest;

TEST_F(CompressedOnHosts, AShortOneDoesNotOvertakeALongOneThatIsBeingSummed) {
  deliver({.format = {{3 * kMiB}}, .compressed = true});
}

using CompressedCosts = ModelTest;

TEST_F(CompressedCosts, AGpuCopiesAndSumsOnlyTheirOwnBytes) {
  for (const std::string& address : {Transfer().address, fmt::format("shm://model-{}", ::getpid())}) {
    FakeGpu gpu;
    const Transfer transfer{.receiver = {&gpu, "off"}, .address = address, .compressed = true};
    deliver(transfer);
    // Once to the GPU, and once back for `compare`.
    EXPECT_EQ(gpu.copied_bytes, 2 * bytes_of_chunks(transfer)) << address;
    EXPECT_EQ(gpu.summed_bytes, bytes_of_chunks(transfer)) << address;
  }
}

TEST_F(CompressedCosts, SharedMemoryPullsOnlyTheirOwnBytesFromAGpu) {
  FakeGpu from;
  FakeGpu to;
  Transfer transfer{.sender = {&from},
                    .receiver = {&to},
                    .address = fmt::format("shm://model-{}", ::getpid()),
                    .compressed = true};
  const std::uint64_t frames = std::exchange(transfer.frames, 0);
  deliver(transfer);
  const std::uint64_t to_test_the_path = to.copied_bytes.exchange(0);
  transfer.frames = frames;
  EXPECT_EQ(deliver(transfer).receiver.data_path, "cuda-ipc");
  EXPECT_EQ(to.copied_bytes, to_test_the_path + 2 * bytes_of_chunks(transfer));
}

/// Keeps what it is given to send.
class KeepingLink final : public Link {
 public:
  explicit KeepingLink(std::vector<std::vector<std::byte>>& frames) : frames_(frames) {}

  void attach(const Ring& ring, const LinkSetup& /*setup*/) override { ring_ = &ring; }
  void send_control(std::span<const std::byte> /*bytes*/) override {}
  protocol::SlotAddress open_slot(std::uint64_t /*epoch*/, const protocol::Credit& /*credit*/) override {
    return {};
  }
  void close_slot(std::uint64_t /*credit*/) override {}
  void write_frame(const protocol::Credit& /*credit*/, const protocol::FrameHeader& header,
                   std::uint32_t source_slot) override {
    frames_.emplace_back(ring_->slot(source_slot), ring_->slot(source_slot) + header.length);
  }
  bool poll(LinkEvents& /*events*/) override { return false; }
  void plan_sleep(SleepPlan& /*plan*/) override {}
  LinkStatus status() const override { return {}; }

 private:
  std::vector<std::vector<std::byte>>& frames_;
  const Ring* ring_ = nullptr;
};

TEST_F(CompressedCosts, OnlyTheirOwnBytesLeaveAGpuToBeDecodedForAReceiver) {
  const Transfer transfer{.frames = 4};
  const TestPattern pattern = transfer.pattern();
  const auto array_bytes = static_cast<std::uint32_t>(pattern.format.bytes());
  FakeGpu gpu;
  const Ring ring = gpu.allocate_ring(pattern.format.with(Codec::bslz4).bytes(), 4, Memory::gpu);
  std::vector<std::vector<std::byte>> sent;
  const auto link = with_decoding(
      std::make_unique<KeepingLink>(sent),
      {array_bytes, [] { return true; }, [&](std::uint32_t slot) { return chunk_of(pattern, slot).size(); },
       [](std::uint64_t /*id*/, auto chunk, auto array) { decode_bslz4(chunk, 1, array); }});
  link->attach(ring, {gpu, {}, {}});
  std::vector<std::vector<std::byte>> arrays;
  for (std::uint32_t slot = 0; slot < ring.slots(); ++slot) {
    const std::vector<std::byte> chunk = chunk_of(pattern, slot);
    std::ranges::copy(chunk, gpu.contents_at(ring.slot(slot), chunk.size()));
    link->write_frame({}, {.id = slot, .length = array_bytes}, slot);
    arrays.push_back(array_for_chunk(pattern, slot));
  }
  for (LinkEvents events; link->poll(events);) {
  }
  EXPECT_TRUE(sent == arrays);
  EXPECT_EQ(gpu.copied_bytes, bytes_of_chunks(transfer));
}

}  // namespace
}  // namespace framewire::model
