#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <vector>

#include "pipeline/base/device/gpu.h"
#include "tests/model/nic/pcie_peer.h"

namespace framewire::model {

struct FakeGpuTraits {
  GpuProperties properties{.model = "fake",
                           .driver_version = "580.65.06",
                           .gpudirect_rdma = true,
                           .dmabuf = true,
                           .orders_remote_writes = true,
                           .compute_capability = 90};
  bool exports_dmabuf = true;
  bool has_synchronous_copies = true;
  /// How far into its mapping, and so into its dma-buf, each allocation begins.
  std::size_t allocation_offset = 0;
  /// Whether a copy from another GPU's memory changes a byte.
  bool corrupts_peer_copies = false;
};

/// A GPU that runs no kernels. Touching its memory with the CPU is a segmentation fault, as on a real one.
/// Its copies happen as late as they may, and remote writes wait for a flush unless NCCL would trust their
/// order. CUDA's flush does nothing where CUDA reports that order, nor across C2C.
class FakeGpu final : public Gpu, public PciePeer {
 public:
  explicit FakeGpu(FakeGpuTraits traits = {}) : traits_(std::move(traits)) {}

  std::string name() const override { return "cuda:0"; }
  const GpuProperties& properties() const override { return traits_.properties; }
  std::size_t available_bytes() override { return 16 * kGiB; }
  void select() override {}
  void record_on(void* /*stream*/, Fence& /*fence*/) override {
    throw std::logic_error("it has no streams of others");
  }
  Buffer allocate(std::size_t bytes, Memory memory, bool shareable) override;
  Buffer pin(Buffer host) override;
  std::unique_ptr<GpuStream> make_gpu_stream() override;
  std::unique_ptr<FrameChecker> make_checker() override;
  std::unique_ptr<Fence> make_fence() override;
  IpcHandle export_ipc(const Buffer& buffer) override;
  Buffer open_ipc(const IpcHandle& handle, std::size_t bytes) override;
  DmaBuf export_dmabuf(const Buffer& buffer) override;
  void prepare_for_nic(const Buffer& buffer) override;
  void flush_remote_writes() override;

  void dma_write(std::byte* address, std::span<const std::byte> bytes) override;
  void dma_read(const std::byte* address, std::span<std::byte> bytes) override;
  void land_writes() override;
  std::optional<std::size_t> bar1_room() const override;

  /// What a kernel would find at `address`.
  std::byte* contents_at(const void* address, std::size_t bytes) { return find(address, bytes).data; }
  /// What a stream does when a copy's turn has come.
  void copy_at_once(void* to, const void* from, std::size_t bytes);

  /// What its streams have copied, and its checkers have summed.
  std::atomic<std::uint64_t> copied_bytes = 0;
  std::atomic<std::uint64_t> summed_bytes = 0;

 private:
  /// Addresses that nothing can touch, and the memory that they stand for.
  struct Mapping {
    std::shared_ptr<Buffer> contents;
    bool of_peer = false;
  };
  struct WriteInFlight {
    std::shared_ptr<Buffer> contents;
    std::byte* target;
    std::vector<std::byte> bytes;
  };
  struct Found {
    std::byte* data = nullptr;
    Mapping mapping;
  };

  Buffer map(Mapping mapping);
  /// A host address stands for itself.
  Found find(const void* address, std::size_t bytes);

  const FakeGpuTraits traits_;
  std::mutex mutex_;
  std::map<const std::byte*, Mapping, std::greater<>> mappings_;
  std::vector<WriteInFlight> in_flight_;
};

}  // namespace framewire::model
