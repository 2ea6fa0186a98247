#include "apps/link_trials/trial.h"

#include <fmt/core.h>
#include <sys/utsname.h>

#include <array>

#include "apps/hardware/rdma_devices.h"
#include "apps/link_trials/devices.h"
#include "apps/process/version.h"
#include "pipeline/base/core/parallel.h"
#include "pipeline/base/core/text.h"
#include "pipeline/base/device/system_files.h"

namespace framewire::trials {
namespace {

std::string cpu_model(const SystemFiles& system) {
  for (const std::string& line : split(system.text("proc/cpuinfo").value_or(""), '\n')) {
    if (line.starts_with("model name")) return std::string(trimmed(line.substr(line.find(':') + 1)));
  }
  return "unknown";
}

std::string rate_of(const doctor::RdmaDevice& device) {
  if (!device.software.empty()) return "emulated";
  if (device.ports.empty() || device.ports.front().rate.empty()) return "rate unknown";
  return device.ports.front().rate;
}

}  // namespace

const char* name_of(Transport transport) {
  constexpr std::array kNames{"shm", "tcp", "rdma", "auto"};
  return kNames.at(static_cast<std::size_t>(transport));
}

const char* name_of(BareLoop::Kind kind) {
  constexpr std::array kNames{"memcpy",          "pinned copy to GPU", "pinned copy from GPU",
                              "GPU to GPU copy", "copy and launch",    "doorbell loop",
                              "socket loop",     "RDMA WRITE loop"};
  return kNames.at(static_cast<std::size_t>(kind));
}

Hardware describe_hardware() {
  const SystemFiles system;
  utsname names{};
  ::uname(&names);
  Hardware hardware;
  hardware.host = static_cast<const char*>(names.nodename);
  hardware.kernel = static_cast<const char*>(names.release);
  hardware.cpu = cpu_model(system);
  hardware.cores = usable_cores();
  hardware.framewire = fmt::format("{} ({})", version(), build_flavour());
  try {
    const GpuProperties& gpu = shared_gpu().properties();
    hardware.gpu = gpu.model;
    hardware.driver = gpu.driver_version;
  } catch (const std::exception& error) {
    hardware.why_no_gpu = error.what();
  }
  for (const doctor::RdmaDevice& device : doctor::read_rdma_devices(system)) {
    hardware.rdma_emulated |= !device.software.empty();
    hardware.rdma_devices.push_back(fmt::format("{} ({})", device.name, rate_of(device)));
  }
  return hardware;
}

Shape shape_of_bytes(std::size_t bytes) {
  const std::size_t columns = bytes % (2 * kMiB) == 0 ? 4096 : 64;
  return {bytes / 2 / columns, columns};
}

}  // namespace framewire::trials
