#pragma once

#include <unistd.h>

#include "tests/model/nic/nic.h"

namespace framewire::model {

/// A GPU, real or fake, on the model's PCIe bus: the NIC learns of its allocations and exports, and
/// reaches them through `dma`.
class AttachedGpu final : public Gpu {
 public:
  AttachedGpu(Nic& nic, Gpu& gpu, PciePeer& dma) : nic_(nic), gpu_(gpu), dma_(dma) {}

  Buffer allocate(std::size_t bytes, Memory memory, bool shareable) override {
    Buffer buffer = gpu_.allocate(bytes, memory, shareable);
    return memory == Memory::gpu ? nic_.add_gpu_memory(dma_, std::move(buffer)) : std::move(buffer);
  }

  DmaBuf export_dmabuf(const Buffer& buffer) override {
    DmaBuf exported = gpu_.export_dmabuf(buffer);
    // A sandbox's descriptor may not tell its size.
    const off_t bytes = ::lseek(exported.fd.get(), 0, SEEK_END);
    nic_.note_export(buffer, exported,
                     bytes > 0 ? static_cast<std::size_t>(bytes) : exported.offset + buffer.size());
    return exported;
  }

  void prepare_for_nic(const Buffer& buffer) override {
    gpu_.prepare_for_nic(buffer);
    nic_.note_synchronous_copies(buffer);
  }

  std::string name() const override { return gpu_.name(); }
  const GpuProperties& properties() const override { return gpu_.properties(); }
  std::size_t available_bytes() override { return gpu_.available_bytes(); }
  void select() override { gpu_.select(); }
  void record_on(void* stream, Fence& fence) override { gpu_.record_on(stream, fence); }
  Buffer pin(Buffer host) override { return gpu_.pin(std::move(host)); }
  std::unique_ptr<GpuStream> make_gpu_stream() override { return gpu_.make_gpu_stream(); }
  std::unique_ptr<FrameChecker> make_checker() override { return gpu_.make_checker(); }
  std::unique_ptr<Fence> make_fence() override { return gpu_.make_fence(); }
  IpcHandle export_ipc(const Buffer& buffer) override { return gpu_.export_ipc(buffer); }
  Buffer open_ipc(const IpcHandle& handle, std::size_t bytes) override {
    return gpu_.open_ipc(handle, bytes);
  }
  void flush_remote_writes() override { gpu_.flush_remote_writes(); }

 private:
  Nic& nic_;
  Gpu& gpu_;
  PciePeer& dma_;
};

}  // namespace framewire::model
