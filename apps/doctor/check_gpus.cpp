// Whether there is a GPU that CUDA can use and that runs our kernels, its driver's version, and its BAR1.
#include <fmt/core.h>

#include <algorithm>

#include "apps/doctor/inspection.h"
#include "apps/hardware/pci.h"
#include "pipeline/base/core/text.h"
#include "pipeline/base/device/gpu_code.h"
#include "pipeline/transport/link/rdma/limits.h"

namespace framewire::doctor {
namespace {

void report_unusable_gpu(Inspection& host, const Card& gpu) {
  const Reporter report = host.on("gpu", gpu.name);
  const std::string driver =
      host.system.resolve(SystemFiles::pci_folder(gpu.pci_address) + "/driver").filename();
  const auto detail = [](const std::string& obstacle) {
    return fmt::format("an NVIDIA GPU is on the PCI bus, but {}; steps run on the CPU", obstacle);
  };
  if (driver == "nvidia") return report.warning(detail(host.facts.census.reason), host.facts.census.remedy);
  if (driver.empty()) {
    return report.warning(
        detail("no driver has it"),
        "install NVIDIA's driver with the open kernel modules; if it is installed, see dmesg "
        "for why it did not load, such as Secure Boot");
  }
  report.warning(detail(fmt::format("the {} driver has it", driver)),
                 fmt::format("keep {} from taking it, install NVIDIA's driver, and restart", driver));
}

void report_hidden_gpus(Inspection& host) {
  std::vector<std::string> hidden = find_pci_devices(host.system, kNvidiaVendor, kDisplayClass);
  if (hidden.size() <= host.facts.gpus.size()) return;
  std::erase_if(hidden, [&](const std::string& address) {
    return std::ranges::count(host.gpus, address, &Card::pci_address) > 0;
  });
  if (hidden.empty()) return;
  host.on("gpu").warning(
      fmt::format("CUDA does not offer the NVIDIA GPUs at {}", join(hidden, ", ")),
      "if they are needed, check nvidia-smi, CUDA_VISIBLE_DEVICES and the container's GPUs");
}

std::string remedy_for_failed_kernel(const GpuProperties& gpu) {
  constexpr int kTuring = 75;
  if (gpu.compute_capability < kTuring) return "use a Turing GPU or a later one";
  return gpu.runs_from_ptx ? kBuildForThisGpu : "see nvidia-smi, and Xid lines in dmesg";
}

void check_kernels(const Reporter& report, const GpuFacts& gpu) {
  const int capability = gpu.properties.compute_capability;
  const std::string kind = fmt::format("compute capability {}.{}", capability / 10, capability % 10);
  if (!gpu.kernel_error.empty()) {
    return report.say(Grade::failure,
                      fmt::format("no step can run on it, with {}: {}", kind, gpu.kernel_error),
                      remedy_for_failed_kernel(gpu.properties) + "; meanwhile write 'device: cpu'");
  }
  if (!gpu.properties.runs_from_ptx)
    return report.ok(fmt::format("a test kernel gave the right result, from machine code for {}", kind));
  report.warning(
      fmt::format(
          "a test kernel gave the right result, but from PTX, not machine code for {}: a node starts up "
          "to two minutes late while the driver compiles the rest, once if its cache can be written, and "
          "else every time",
          kind),
      kBuildForThisGpu);
}

}  // namespace

void check_gpus(Inspection& host) {
  const HostFacts& facts = host.facts;
  if (facts.gpus.empty()) {
    for (const Card& gpu : host.gpus) report_unusable_gpu(host, gpu);
    if (!host.gpus.empty()) return;
    return host.on("gpu").warning(
        fmt::format("no GPU: {}; steps run on the CPU, and frames travel in host memory",
                    facts.census.reason),
        "a host that only sends or records needs none; otherwise " + facts.census.remedy);
  }
  for (std::size_t index = 0; index < facts.gpus.size(); ++index) {
    const GpuFacts& gpu = facts.gpus[index];
    const Reporter report = host.on("gpu", fmt::format("cuda:{}", index));
    if (gpu.error.empty()) {
      report.ok(fmt::format("{} at {}", gpu.properties.model, gpu.properties.pci_address));
      check_kernels(host.on("gpu_kernel", report.subject), gpu);
    } else {
      report.warning(gpu.error, "see nvidia-smi; meanwhile choose another 'device', or 'device: cpu'");
    }
  }
  report_hidden_gpus(host);
}

void check_nvidia_driver(Inspection& host) {
  const Reporter report = host.on("driver_version");
  const auto version = host.system.nvidia_driver_version();
  if (!version) {
    if (!host.facts.gpus.empty())
      report.unknown("/proc/driver/nvidia/version cannot be read", "see nvidia-smi");
    return;
  }
  if (!version->starts_with("545.")) return report.ok(*version);
  report.warning(
      *version + ": the 545 series claims peer access between GPUs that lack it, and corrupts such copies",
      "install a 535 driver, or 550 or later");
}

void check_bar1(Inspection& host) {
  for (const Card& gpu : host.gpus) {
    const Reporter report = host.on("bar1", gpu.name);
    const auto bytes = host.system.bar1_bytes(gpu.pci_address);
    if (!bytes) {
      report.unknown("/sys does not give the GPU's memory windows", "see BAR1 in 'nvidia-smi -q -d MEMORY'");
      continue;
    }
    const std::size_t slots =
        rdma::registrable_gpu_bytes({.bar1_bytes = bytes}).value_or(0) / kReferenceSlotBytes;
    const std::string detail = fmt::format("{}, through which a NIC can reach {} slots of {}",
                                           human_bytes(*bytes), slots, human_bytes(kReferenceSlotBytes));
    if (slots >= kReferenceSlots) {
      report.ok(detail);
    } else {
      report.warning(detail,
                     "leave 'slots' at auto, which fits the ring to it, or enable Resizable BAR and "
                     "Above 4G Decoding in the firmware");
    }
  }
}

}  // namespace framewire::doctor
