#include "stages/radar/fft.h"

#if FRAMEWIRE_WITH_CUDA
#include <cufft.h>
#include <fmt/core.h>

#include <array>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/shared_library.h"
#include "stages/compute/transforms.h"

namespace framewire::radar {
namespace {

/// cuFFT is a shared library of hundreds of megabytes, which a host needs only if it runs these steps.
class CufftLibrary {
  SharedLibrary library_ = open();

  static SharedLibrary open() {
    SharedLibrary library(fmt::format("libcufft.so.{}", CUFFT_VER_MAJOR), kCudaLibraries);
    if (library.loaded()) return library;
    throw RunError(
        fmt::format("the radar steps need cuFFT on a GPU, and {} cannot be loaded; install it, add its "
                    "folder to LD_LIBRARY_PATH, or write 'device: cpu'",
                    library.name()));
  }

 public:
  decltype(&cufftCreate) create = library_.find<decltype(create)>("cufftCreate");
  decltype(&cufftDestroy) destroy = library_.find<decltype(destroy)>("cufftDestroy");
  decltype(&cufftSetAutoAllocation) set_auto_allocation =
      library_.find<decltype(set_auto_allocation)>("cufftSetAutoAllocation");
  decltype(&cufftMakePlanMany64) make_plan = library_.find<decltype(make_plan)>("cufftMakePlanMany64");
  decltype(&cufftSetWorkArea) set_work_area = library_.find<decltype(set_work_area)>("cufftSetWorkArea");
  decltype(&cufftSetStream) set_stream = library_.find<decltype(set_stream)>("cufftSetStream");
  decltype(&cufftExecC2C) execute = library_.find<decltype(execute)>("cufftExecC2C");
};

const CufftLibrary& cufft() {
  static const CufftLibrary library;
  return library;
}

void check_cufft(cufftResult status, const char* operation) {
  if (status == CUFFT_SUCCESS) return;
  throw RunError(fmt::format(
      "cuFFT failed in {} with status {}{}", operation, static_cast<int>(status),
      status == CUFFT_ALLOC_FAILED ? ": the GPU is out of memory; lower 'slots' or 'lanes'" : ""));
}

class CufftPlan {
 public:
  CufftPlan() { check_cufft(cufft().create(&handle_), "starting"); }
  CufftPlan(const CufftPlan&) = delete;
  CufftPlan& operator=(const CufftPlan&) = delete;
  ~CufftPlan() { destroy_(handle_); }

  cufftHandle get() const { return handle_; }

 private:
  decltype(&cufftDestroy) destroy_ = cufft().destroy;
  cufftHandle handle_ = 0;
};

class GpuFft final : public Fft {
 public:
  GpuFft(const FftLayout& layout, Device& device) {
    const auto wide = [](std::size_t value) { return static_cast<long long>(value); };
    long long length = wide(layout.length);
    std::size_t work_bytes = 0;
    check_cufft(cufft().set_auto_allocation(plan_.get(), 0), "planning");
    check_cufft(cufft().make_plan(plan_.get(), 1, &length, &length, wide(layout.stride),
                                  wide(layout.distance), &length, wide(layout.stride), wide(layout.distance),
                                  CUFFT_C2C, wide(layout.count), &work_bytes),
                "planning");
    if (work_bytes > 0) work_ = device.allocate_ring(work_bytes, kMaxStreams, Memory::gpu);
  }

  void run(Complex* data, Direction direction, void* stream) override {
    if (work_.slots() > 0)
      check_cufft(cufft().set_work_area(plan_.get(), work_area_of(stream)), "setting its work area");
    check_cufft(cufft().set_stream(plan_.get(), static_cast<cudaStream_t>(stream)), "setting its stream");
    auto* values = reinterpret_cast<cufftComplex*>(data);
    check_cufft(cufft().execute(plan_.get(), values, values,
                                direction == Direction::forward ? CUFFT_FORWARD : CUFFT_INVERSE),
                "a transform");
  }

 private:
  /// Streams run at once, so each has its own.
  void* work_area_of(void* stream) {
    std::uint32_t slot = 0;
    while (streams_.at(slot) != nullptr && streams_.at(slot) != stream) ++slot;
    streams_.at(slot) = stream;
    return work_.slot(slot);
  }

  Ring work_;
  CufftPlan plan_;
  std::array<void*, kMaxStreams> streams_{};
};

}  // namespace

std::unique_ptr<Fft> make_gpu_fft(const FftLayout& layout, Device& device) {
  device.gpu()->select();
  return std::make_unique<GpuFft>(layout, device);
}

}  // namespace framewire::radar
#endif
