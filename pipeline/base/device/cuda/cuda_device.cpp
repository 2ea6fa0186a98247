#include <fmt/core.h>

#include <bit>
#include <cstdlib>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/text.h"
#include "pipeline/base/device/cuda/cuda_checker.h"
#include "pipeline/base/device/cuda/cuda_error.h"
#include "pipeline/base/device/cuda/cuda_host_memory.h"
#include "pipeline/base/device/cuda/cuda_stream.h"
#include "pipeline/base/device/cuda/driver_api.h"
#include "pipeline/base/device/cuda/kernel_files.h"
#include "pipeline/base/device/gpu.h"
#include "pipeline/base/device/gpu_code.h"
#include "pipeline/base/device/system_files.h"

namespace framewire {
namespace {

// cudaMalloc packs smaller blocks into shared pages, which CUDA IPC and a NIC would expose whole.
constexpr std::size_t kGpuPage = 2 * kMiB;

bool ptx_is_forced() {
  const char* forced = std::getenv("CUDA_FORCE_PTX_JIT");
  return forced != nullptr && std::string_view(forced) == "1";
}

GpuProperties read_properties(int index) {
  cudaDeviceProp device{};
  check_cuda(cudaGetDeviceProperties(&device, index), "cudaGetDeviceProperties");
  const auto attribute = [index](CUdevice_attribute which) {
    int value = 0;
    return driver_api().device_attribute(&value, which, index) == CUDA_SUCCESS ? value : 0;
  };
  GpuProperties properties;
  properties.model = static_cast<const char*>(device.name);
  properties.pci_address =
      fmt::format("{:04x}:{:02x}:{:02x}.0", device.pciDomainID, device.pciBusID, device.pciDeviceID);
  const SystemFiles system;
  properties.numa_node = system.numa_node(properties.pci_address);
  properties.bar1_bytes = system.bar1_bytes(properties.pci_address);
  properties.driver_version = system.nvidia_driver_version().value_or("");
  properties.index = index;
  properties.compute_capability = 10 * device.major + device.minor;
  properties.multiprocessors = device.multiProcessorCount;
  properties.cache_bytes = static_cast<std::size_t>(device.l2CacheSize);
  properties.stream_memory_operations = attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS) != 0;
  properties.gpudirect_rdma = attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED) != 0;
  properties.dmabuf = attribute(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED) != 0;
  properties.orders_remote_writes = attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING) >=
                                    CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER;
  properties.can_flush_remote_writes = (attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS) &
                                        CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST) != 0;
  properties.coherent_with_host =
      device.integrated != 0 ||
      (attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES) != 0 &&
       attribute(CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED) != 0);
  // The card's best, since an idle link slows down and a virtual machine's bridges claim anything.
  if (const auto link = system.pcie_link(properties.pci_address, "max"))
    properties.pcie_bytes_per_ns = link->bytes_per_ns();
  properties.addresses_registered_memory =
      attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM) != 0;
  properties.runs_from_ptx =
      ptx_is_forced() || !has_machine_code(built_architectures(), properties.compute_capability);
  return properties;
}

class CudaDevice final : public Gpu {
 public:
  CudaDevice(int index, const HostMemoryPolicy& policy, bool memory_near_gpu)
      : index_(index), policy_(policy) {
    select_cuda_device(index);
    properties_ = read_properties(index);
    if (!policy_.numa_node && memory_near_gpu) policy_.numa_node = properties_.numa_node;
  }

  std::string name() const override { return fmt::format("cuda:{}", index_); }
  std::unique_ptr<FrameChecker> make_checker() override { return make_cuda_checker(*this); }
  const GpuProperties& properties() const override { return properties_; }
  void select() override { select_cuda_device(index_); }
  void record_on(void* stream, Fence& fence) override { record_cuda_fence(index_, stream, fence); }
  std::unique_ptr<GpuStream> make_gpu_stream() override { return make_cuda_stream(index_); }
  std::unique_ptr<Fence> make_fence() override { return make_cuda_fence(index_); }

  std::size_t available_bytes() override {
    select();
    std::size_t free = 0;
    std::size_t total = 0;
    check_cuda(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
    return free;
  }

  Buffer allocate(std::size_t bytes, Memory memory, bool shareable) override {
    if (memory == Memory::gpu) return allocate_on_gpu(round_up(std::max<std::size_t>(bytes, 1), kGpuPage));
    if (memory == Memory::pinned && !shareable && !properties_.addresses_registered_memory)
      return allocate_from_cuda(index_, bytes);
    Buffer host = allocate_host(bytes, policy_, shareable);
    return memory == Memory::pinned ? pin(std::move(host)) : std::move(host);
  }

  Buffer pin(Buffer host) override { return register_with_cuda(index_, std::move(host)); }

  IpcHandle export_ipc(const Buffer& buffer) override {
    select();
    cudaIpcMemHandle_t handle{};
    check_cuda(cudaIpcGetMemHandle(&handle, buffer.data()), "cudaIpcGetMemHandle");
    return std::bit_cast<IpcHandle>(handle);
  }

  Buffer open_ipc(const IpcHandle& handle, std::size_t bytes) override {
    select();
    void* data = nullptr;
    check_cuda(cudaIpcOpenMemHandle(&data, std::bit_cast<cudaIpcMemHandle_t>(handle),
                                    cudaIpcMemLazyEnablePeerAccess),
               "cudaIpcOpenMemHandle");
    Buffer buffer = own(data, bytes, cudaIpcCloseMemHandle);
    CUdeviceptr base = 0;
    std::size_t actual = 0;
    check_cuda(driver_api().address_range(&base, &actual, device_address(data)), "cuMemGetAddressRange");
    if (actual < bytes) throw RunError("the peer's GPU memory is smaller than it said");
    return buffer;
  }

  DmaBuf export_dmabuf(const Buffer& buffer) override {
    select();
    const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
    const std::size_t offset = device_address(buffer.data()) % page;
    int fd = -1;
    check_cuda(driver_api().export_range(&fd, device_address(buffer.data()) - offset,
                                         round_up(offset + buffer.size(), page),
                                         CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0),
               "exporting a dma-buf (cuMemGetHandleForAddressRange)");
    return {UniqueFd(fd), offset};
  }

  void prepare_for_nic(const Buffer& buffer) override {
    select();
    const unsigned enabled = 1;
    check_cuda(driver_api().set_pointer_attribute(&enabled, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
                                                  device_address(buffer.data())),
               "setting CU_POINTER_ATTRIBUTE_SYNC_MEMOPS");
  }

  void flush_remote_writes() override {
    select();
    check_cuda(cudaDeviceFlushGPUDirectRDMAWrites(cudaFlushGPUDirectRDMAWritesTargetCurrentDevice,
                                                  cudaFlushGPUDirectRDMAWritesToOwner),
               "cudaDeviceFlushGPUDirectRDMAWrites");
  }

 private:
  Buffer own(void* data, std::size_t bytes, cudaError_t (*release)(void*)) const {
    Ownership ownership(data, [release, index = index_](void* owned) {
      cudaSetDevice(index);
      release(owned);
    });
    return {static_cast<std::byte*>(data), bytes, Memory::gpu, std::move(ownership)};
  }

  Buffer allocate_on_gpu(std::size_t bytes) {
    select();
    void* data = nullptr;
    check_cuda(cudaMalloc(&data, bytes),
               fmt::format("allocating {} (cudaMalloc)", human_bytes(bytes)).c_str());
    Buffer buffer = own(data, bytes, cudaFree);
    const auto stream = make_gpu_stream();
    check_cuda(cudaMemsetAsync(data, 0, bytes, static_cast<cudaStream_t>(stream->native())),
               "cudaMemsetAsync");
    stream->synchronize();
    return buffer;
  }

  int index_;
  HostMemoryPolicy policy_;
  GpuProperties properties_;
};

}  // namespace

GpuCensus count_gpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return {count, "", ""};
  cudaGetLastError();
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) return {0, "no NVIDIA driver is installed", "install a GPU and its driver"};
  if (status == cudaErrorInsufficientDriver) {
    return {0,
            fmt::format("the NVIDIA driver supports CUDA {}, and this build needs {}", driver / 1000,
                        CUDART_VERSION / 1000),
            "update the driver, or build with an older toolkit"};
  }
  return {0, fmt::format("CUDA says: {}", cudaGetErrorString(status)),
          "check nvidia-smi and CUDA_VISIBLE_DEVICES"};
}

Ownership keep_current_gpu() {
  CUcontext context = nullptr;
  if (driver_api().current_context(&context) != CUDA_SUCCESS || context == nullptr) return nullptr;
  return {context, driver_api().set_current_context};
}

std::unique_ptr<Gpu> open_gpu(int index, HostMemoryPolicy policy, bool memory_near_gpu) {
  return std::make_unique<CudaDevice>(index, policy, memory_near_gpu);
}

}  // namespace framewire
