#include "pipeline/base/device/cuda/cuda_stream.h"

#include "pipeline/base/device/cuda/cuda_error.h"
#include "pipeline/base/device/cuda/driver_api.h"

namespace framewire {
namespace {

bool finished(cudaError_t status) {
  if (status == cudaErrorNotReady) return false;
  check_cuda(status, "work on the GPU");
  return true;
}

class CudaFence final : public Fence {
 public:
  explicit CudaFence(int device) {
    select_cuda_device(device);
    check_cuda(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "cudaEventCreate");
  }
  CudaFence(const CudaFence&) = delete;
  CudaFence& operator=(const CudaFence&) = delete;
  ~CudaFence() override { cudaEventDestroy(event_); }

  bool reached() override { return finished(cudaEventQuery(event_)); }
  cudaEvent_t event() const { return event_; }

 private:
  cudaEvent_t event_ = nullptr;
};

class CudaStream final : public GpuStream {
 public:
  explicit CudaStream(int device) : device_(device) {
    select_cuda_device(device);
    check_cuda(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "cudaStreamCreate");
  }
  CudaStream(const CudaStream&) = delete;
  CudaStream& operator=(const CudaStream&) = delete;
  ~CudaStream() override {
    // The memory that its work touches may be freed next.
    cudaStreamSynchronize(stream_);
    cudaStreamDestroy(stream_);
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, selected()), "cudaMemcpyAsync");
  }
  void record(Fence& fence) override { record_cuda_fence(device_, stream_, fence); }
  void synchronize() override { check_cuda(cudaStreamSynchronize(selected()), "work on the GPU"); }
  void* native() override { return selected(); }

  void call_on_host(void (*function)(void*), void* argument) override {
    check_cuda(cudaLaunchHostFunc(selected(), function, argument), "cudaLaunchHostFunc");
  }
  void wait_for_word(const void* word, std::uint32_t value) override {
    check_cuda(driver_api().wait_value(selected(), device_address(word), value, CU_STREAM_WAIT_VALUE_GEQ),
               "cuStreamWaitValue32");
  }
  void write_word(void* word, std::uint32_t value) override {
    check_cuda(
        driver_api().write_value(selected(), device_address(word), value, CU_STREAM_WRITE_VALUE_DEFAULT),
        "cuStreamWriteValue32");
  }
  void check_health() override { finished(cudaStreamQuery(selected())); }

 private:
  cudaStream_t selected() {
    select_cuda_device(device_);
    return stream_;
  }

  int device_;
  cudaStream_t stream_ = nullptr;
};

}  // namespace

void select_cuda_device(int device) { check_cuda(cudaSetDevice(device), "cudaSetDevice"); }

std::unique_ptr<GpuStream> make_cuda_stream(int device) { return std::make_unique<CudaStream>(device); }

std::unique_ptr<Fence> make_cuda_fence(int device) { return std::make_unique<CudaFence>(device); }

void record_cuda_fence(int device, void* stream, Fence& fence) {
  select_cuda_device(device);
  // The per-thread stream that was meant may be another thread's. The legacy stream waits for every thread's.
  auto* const waited_for =
      stream == cudaStreamPerThread ? cudaStreamLegacy : static_cast<cudaStream_t>(stream);
  check_cuda(cudaEventRecord(static_cast<CudaFence&>(fence).event(), waited_for), "cudaEventRecord");
}

}  // namespace framewire
