#include "pipeline/base/device/cuda/driver_api.h"

#include <string>

#include "pipeline/base/core/error.h"
#include "pipeline/base/device/cuda/cuda_error.h"

namespace framewire {
namespace {

template <class Function>
void look_up(Function& function, const char* name) {
  void* address = nullptr;
#if CUDART_VERSION >= 12050
  constexpr unsigned kInterfaceVersion = 12000;
  const cudaError_t status =
      cudaGetDriverEntryPointByVersion(name, &address, kInterfaceVersion, cudaEnableDefault);
#else
  const cudaError_t status = cudaGetDriverEntryPoint(name, &address, cudaEnableDefault);
#endif
  check_cuda(status, "looking up a driver call");
  if (address == nullptr)
    throw RunError(std::string("the NVIDIA driver lacks ") + name + "; install 525 or later");
  function = reinterpret_cast<Function>(address);
}

}  // namespace

const DriverApi& driver_api() {
  static const DriverApi api = [] {
    DriverApi found{};
    look_up(found.device_attribute, "cuDeviceGetAttribute");
    look_up(found.set_pointer_attribute, "cuPointerSetAttribute");
    look_up(found.address_range, "cuMemGetAddressRange");
    look_up(found.export_range, "cuMemGetHandleForAddressRange");
    look_up(found.wait_value, "cuStreamWaitValue32");
    look_up(found.write_value, "cuStreamWriteValue32");
    look_up(found.current_context, "cuCtxGetCurrent");
    look_up(found.set_current_context, "cuCtxSetCurrent");
    look_up(found.load_module, "cuModuleLoadData");
    look_up(found.unload_module, "cuModuleUnload");
    look_up(found.module_function, "cuModuleGetFunction");
    look_up(found.function_attribute, "cuFuncGetAttribute");
    look_up(found.set_function_attribute, "cuFuncSetAttribute");
    look_up(found.launch, "cuLaunchKernel");
    return found;
  }();
  return api;
}

}  // namespace framewire
