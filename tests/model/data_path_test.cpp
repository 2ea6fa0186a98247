// Which way frames take to and from GPU memory when the hardware falls short, and what the user is told.
#include <unistd.h>

#include "pipeline/base/core/random.h"
#include "tests/model/model_fixture.h"

namespace framewire::model {
namespace {

const FrameFormat reference_format{{4096, 4096}, DType::u16};

class DataPath : public ModelTest {
 protected:
  Transfer gpu_to_gpu(const FakeGpuTraits& traits = {}) { return {{fake_gpu(traits)}, {fake_gpu(traits)}}; }

  Transfer into_small_bar1(const char* slots) {
    FakeGpuTraits traits;
    traits.properties.bar1_bytes = 256 * kMiB;
    return {{}, {.gpu = fake_gpu(traits), .slots = slots}, reference_format, 9};
  }

  Transfer between_processes(const FakeGpuTraits& traits) {
    Transfer transfer = gpu_to_gpu(traits);
    transfer.address = "shm://model-" + std::to_string(random_identity());
    return transfer;
  }
};

TEST_F(DataPath, FailedGpuReadsStageOnlyTheSender) {
  nic.set({.gpu_reads_fail = true});
  const auto [sender, receiver] = deliver(gpu_to_gpu());
  EXPECT_EQ(sender.data_path, "staged");
  EXPECT_TRUE(
      mentions(sender.fallbacks, {"gpudirect-dmabuf -> staged", "RDMA WRITE from GPU memory",
                                  "local protection error", "status 4", "81 = 0x51", "ACS", "IOMMU"}));
  EXPECT_EQ(receiver.data_path, "gpudirect-dmabuf");
  EXPECT_EQ(receiver.fallbacks, "");
}

TEST_F(DataPath, CorruptGpuReadsStageTheSender) {
  nic.set({.gpu_reads_are_corrupt = true});
  EXPECT_TRUE(mentions(deliver(gpu_to_gpu()).sender.fallbacks, {"-> staged", "wrong bytes", "ACS"}));
}

TEST_F(DataPath, VanishingWritesStageOnlyTheReceiver) {
  nic.set({.gpu_writes_vanish = true});
  const auto [sender, receiver] = deliver(gpu_to_gpu());
  EXPECT_EQ(receiver.data_path, "staged");
  EXPECT_TRUE(mentions(receiver.fallbacks, {"completed, but its bytes never arrived", "ACS", "IOMMU"}));
  EXPECT_EQ(sender.data_path, "gpudirect-dmabuf");
}

TEST_F(DataPath, RefusedDmabufGivesWayToPeermem) {
  nic.set({.dmabuf_error = EINVAL});
  const auto [sender, receiver] = deliver(gpu_to_gpu());
  for (const EndResult& end : {sender, receiver}) {
    EXPECT_EQ(end.data_path, "gpudirect-peermem");
    EXPECT_TRUE(mentions(end.fallbacks, {"gpudirect-dmabuf -> gpudirect-peermem", "ibv_reg_dmabuf_mr",
                                         "Invalid argument", "root complex"}));
  }
}

TEST_F(DataPath, WithNeitherRouteBothAreExplained) {
  nic.set({.peermem_loaded = false});
  const auto [sender, receiver] = deliver(gpu_to_gpu({.exports_dmabuf = false}));
  for (const EndResult& end : {sender, receiver}) {
    EXPECT_EQ(end.data_path, "staged");
    EXPECT_TRUE(mentions(end.fallbacks, {"exporting a dma-buf", "open kernel modules", "ibv_reg_mr failed",
                                         "load nvidia-peermem"}));
  }
}

TEST_F(DataPath, RegistrationIsTriedThoughTheSystemSaysNo) {
  FakeGpuTraits traits;
  traits.properties.gpudirect_rdma = traits.properties.dmabuf = false;
  const auto [sender, receiver] = deliver(gpu_to_gpu(traits));
  EXPECT_EQ(sender.data_path, "gpudirect-dmabuf");
  EXPECT_EQ(receiver.data_path, "gpudirect-dmabuf");
  // No nvidia-peermem need be in this host's sysfs either.
  traits.exports_dmabuf = false;
  EXPECT_EQ(deliver(gpu_to_gpu(traits)).receiver.data_path, "gpudirect-peermem");
}

TEST_F(DataPath, GpuWithoutSynchronousCopiesIsStaged) {
  const auto [sender, receiver] = deliver(gpu_to_gpu({.has_synchronous_copies = false}));
  EXPECT_TRUE(mentions(sender.fallbacks, {"-> staged", "SYNC_MEMOPS"}));
  EXPECT_TRUE(mentions(receiver.fallbacks, {"-> staged", "SYNC_MEMOPS"}));
}

TEST_F(DataPath, RequireAcceptsAWorkingPath) {
  Transfer transfer = gpu_to_gpu();
  transfer.sender.gpudirect = transfer.receiver.gpudirect = "require";
  const auto [sender, receiver] = deliver(transfer);
  EXPECT_EQ(sender.fallbacks + receiver.fallbacks, "");
  EXPECT_EQ(sender.staged_bytes + receiver.staged_bytes, 0);
}

TEST_F(DataPath, RequireFailsASenderThatWouldBeStaged) {
  nic.set({.gpu_reads_fail = true});
  Transfer transfer = gpu_to_gpu();
  transfer.sender.gpudirect = "require";
  const auto [sender, receiver] = run_transfer(transfer);
  for (const EndResult& end : {sender, receiver}) {
    EXPECT_EQ(end.status, Status::failed);
    EXPECT_TRUE(mentions(end.error, {"gpudirect is 'require'", "0x51", "Remedy: turn off PCIe ACS"}));
  }
}

TEST_F(DataPath, RequireFailsAReceiverThatWouldBeStaged) {
  nic.set({.gpu_writes_vanish = true});
  Transfer transfer = gpu_to_gpu();
  transfer.receiver.gpudirect = "require";
  const auto [sender, receiver] = run_transfer(transfer);
  for (const EndResult& end : {sender, receiver}) {
    EXPECT_EQ(end.status, Status::failed);
    EXPECT_TRUE(mentions(end.error, {"gpudirect is 'require'", "never arrived", "IOMMU"}));
  }
}

TEST_F(DataPath, OffStagesWithoutTryingOrComplaining) {
  Transfer transfer = gpu_to_gpu();
  transfer.sender.gpudirect = transfer.receiver.gpudirect = "off";
  const auto [sender, receiver] = deliver(transfer);
  for (const EndResult& end : {sender, receiver}) {
    EXPECT_EQ(end.staged_bytes, transfer.frames * transfer.format.bytes());
    EXPECT_EQ(end.fallbacks, "");
  }
  EXPECT_EQ(nic.counters().dmabuf_registrations + nic.counters().peermem_registrations, 0);
}

TEST_F(DataPath, AutomaticSlotsFitASmallBar1) {
  const EndResult receiver = deliver(into_small_bar1("auto")).receiver;
  EXPECT_EQ(receiver.slots, 6);
  EXPECT_EQ(receiver.data_path, "gpudirect-dmabuf");
}

TEST_F(DataPath, EightSlotsOverflowASmallBar1AndAreStaged) {
  const EndResult receiver = deliver(into_small_bar1("8")).receiver;
  EXPECT_EQ(receiver.data_path, "staged");
  EXPECT_TRUE(mentions(receiver.fallbacks, {"BAR1 is 256", "room for 6 slots", "Resizable BAR"}));
  EXPECT_FALSE(mentions(receiver.fallbacks, {"ulimit"})) << receiver.fallbacks;
}

TEST_F(DataPath, FaithfulPeerCopiesAreUsed) {
  const auto [sender, receiver] = deliver(between_processes({}));
  EXPECT_EQ(sender.data_path, "cuda-ipc");
  EXPECT_EQ(receiver.data_path, "cuda-ipc");
}

TEST_F(DataPath, CorruptPeerCopiesNameThe545Driver) {
  FakeGpuTraits traits{.corrupts_peer_copies = true};
  traits.properties.driver_version = "545.29.06";
  const auto [sender, receiver] = deliver(between_processes(traits));
  EXPECT_EQ(sender.data_path, "staged");
  for (const EndResult& end : {sender, receiver})
    EXPECT_TRUE(mentions(end.fallbacks, {"cuda-ipc ->", "wrong bytes", "driver 545.29.06", "550 or later"}));
}

TEST_F(DataPath, RingAtAnUnalignedOffsetInItsExport) {
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  const auto [sender, receiver] = deliver(gpu_to_gpu({.allocation_offset = page + 768}));
  EXPECT_EQ(sender.data_path, "gpudirect-dmabuf");
  EXPECT_EQ(receiver.data_path, "gpudirect-dmabuf");
}

}  // namespace
}  // namespace framewire::model
