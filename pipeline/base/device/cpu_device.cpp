#include "framewire/device.h"
#include "pipeline/base/core/parallel.h"
#include "pipeline/base/device/host_memory.h"

namespace framewire {
namespace {

class CpuFence final : public Fence {
 public:
  bool reached() override { return true; }
};

class CpuStream final : public Stream {
 public:
  void copy(void* to, const void* from, std::size_t bytes) override { parallel_copy(to, from, bytes); }
  void record(Fence& /*fence*/) override {}
  void synchronize() override {}
  void* native() override { return nullptr; }
};

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(const HostMemoryPolicy& policy) : policy_(policy) {}

  std::string name() const override { return "cpu"; }
  Buffer allocate(std::size_t bytes, Memory memory, bool shareable) override {
    if (memory != Memory::host) throw std::logic_error("the CPU has only host memory");
    return allocate_host(bytes, policy_, shareable);
  }
  std::unique_ptr<Stream> make_stream() override { return std::make_unique<CpuStream>(); }
  std::unique_ptr<Fence> make_fence() override { return std::make_unique<CpuFence>(); }
  Gpu* gpu() override { return nullptr; }

 private:
  HostMemoryPolicy policy_;
};

}  // namespace

std::unique_ptr<Device> open_cpu(const HostMemoryPolicy& policy) {
  return std::make_unique<CpuDevice>(policy);
}

}  // namespace framewire
