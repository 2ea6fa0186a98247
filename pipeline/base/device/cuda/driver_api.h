#pragma once

#include <cuda.h>

namespace framewire {

/// The driver calls that the runtime lacks. They are looked up, not linked, so that the program starts
/// on a host with no driver.
struct DriverApi {
  decltype(&cuDeviceGetAttribute) device_attribute;
  decltype(&cuPointerSetAttribute) set_pointer_attribute;
  decltype(&cuMemGetAddressRange) address_range;
  decltype(&cuMemGetHandleForAddressRange) export_range;
  decltype(&cuStreamWaitValue32) wait_value;
  decltype(&cuStreamWriteValue32) write_value;
  decltype(&cuCtxGetCurrent) current_context;
  decltype(&cuCtxSetCurrent) set_current_context;
  decltype(&cuModuleLoadData) load_module;
  decltype(&cuModuleUnload) unload_module;
  decltype(&cuModuleGetFunction) module_function;
  decltype(&cuFuncGetAttribute) function_attribute;
  decltype(&cuFuncSetAttribute) set_function_attribute;
  decltype(&cuLaunchKernel) launch;
};

const DriverApi& driver_api();

inline CUdeviceptr device_address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace framewire
