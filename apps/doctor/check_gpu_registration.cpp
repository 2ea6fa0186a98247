// The two ways for a NIC to register GPU memory: dma-buf and peermem. Every "no" here is a warning at most,
// since registration can work in spite of it.
#include <fmt/core.h>

#include <algorithm>

#include "apps/doctor/inspection.h"
#include "pipeline/base/core/text.h"

namespace framewire::doctor {
namespace {

constexpr const char* kInstallOpenModules = "install NVIDIA's open kernel modules, 515 or later";

bool peermem_loaded(const SystemFiles& system) {
  return system.exists("sys/module/nvidia_peermem") || system.exists("sys/module/nv_peer_mem");
}

std::optional<bool> has_open_modules(const SystemFiles& system) {
  const std::string banner = system.text("proc/driver/nvidia/version").value_or("");
  if (banner.find("Kernel Module") != std::string::npos)
    return banner.find("Open Kernel Module") != std::string::npos;
  // A proprietary module taints the kernel with a P.
  if (const auto taint = system.text("sys/module/nvidia/taint")) return taint->find('P') == std::string::npos;
  return std::nullopt;
}

void check_module_flavour(Inspection& host) {
  const Reporter report = host.on("driver_module");
  const auto open = has_open_modules(host.system);
  if (!open) {
    return report.unknown("neither /proc nor /sys says whether the kernel modules are the open ones",
                          "run 'modinfo -F license nvidia' on the host: the open ones say Dual MIT/GPL");
  }
  if (*open) return report.ok("the open kernel modules");
  report.warning("the proprietary kernel modules, which export no dma-buf, so GPUDirect needs peermem",
                 kInstallOpenModules);
}

void check_gpu_dmabuf(const Reporter& report, const GpuProperties& gpu) {
  if (gpu.dmabuf) return report.ok("the GPU exports its memory as dma-bufs");
  if (gpu.gpudirect_rdma)
    return report.warning("the GPU reports GPUDirect RDMA, but no dma-buf", kInstallOpenModules);
  report.warning(
      "the GPU reports neither GPUDirect RDMA nor dma-buf; expect frames to be staged through host memory",
      "use a data-centre or workstation GPU, or choose staging with 'gpudirect: off'");
}

bool nic_takes_dmabufs(const Inspection& host) {
  return std::ranges::any_of(host.facts.nics, &NicFacts::dmabuf);
}

void check_kernel_dmabuf(Inspection& host) {
  const Reporter report = host.on("dmabuf_kernel");
  const std::string release = host.system.text("proc/sys/kernel/osrelease").value_or("");
  // Distributions add the feature to older kernels, so a NIC's answer outranks the version.
  if (nic_takes_dmabufs(host)) return report.ok(fmt::format("Linux {} registers dma-bufs for RDMA", release));
  const auto parts = split(release.substr(0, release.find_first_not_of("0123456789.")), '.');
  const auto major_number = parse_integer(parts.front());
  const auto minor_number = parts.size() > 1 ? parse_integer(parts[1]) : std::nullopt;
  if (!major_number || !minor_number) {
    return report.unknown("the kernel's version cannot be read",
                          "see 'uname -r': dma-buf needs 5.12 or later");
  }
  if (*major_number > 5 || (*major_number == 5 && *minor_number >= 12)) {
    return report.ok(fmt::format("Linux {} is recent enough to register dma-bufs for RDMA", release));
  }
  report.warning(fmt::format("Linux {} is too old to register dma-bufs for RDMA", release),
                 "use Linux 5.12 or later");
}

void check_nic_dmabuf(const Reporter& report, const NicFacts* nic) {
  if (nic == nullptr || !nic->error.empty()) {
    return report.unknown("the device cannot be opened to ask", "follow the remedy for rdma_access first");
  }
  if (nic->dmabuf) return report.ok("its driver registers dma-bufs");
  report.warning(
      "its driver does not register dma-bufs",
      "use Linux 5.12 or later, a recent rdma-core, and a NIC whose driver takes them, such as mlx5");
}

void check_peermem(Inspection& host) {
  const Reporter report = host.on("peermem");
  if (peermem_loaded(host.system)) return report.ok("loaded, and tried where dma-buf fails");
  const bool gpus_export = std::ranges::all_of(
      host.facts.gpus, [](const GpuFacts& gpu) { return gpu.properties.dmabuf || !gpu.error.empty(); });
  if (gpus_export && nic_takes_dmabufs(host)) return report.ok("not loaded, and not needed beside dma-buf");
  report.warning(
      "not loaded, and dma-buf seems unavailable too; expect frames to be staged through host memory",
      "make dma-buf work, or run 'sudo modprobe nvidia-peermem', which loads only if it was built "
      "against the peer-memory interface of MLNX_OFED");
}

}  // namespace

void check_gpu_registration(Inspection& host) {
  if (host.facts.gpus.empty()) return;
  check_module_flavour(host);
  for (std::size_t index = 0; index < host.facts.gpus.size(); ++index) {
    const GpuFacts& gpu = host.facts.gpus[index];
    if (gpu.error.empty())
      check_gpu_dmabuf(host.on("dmabuf_gpu", fmt::format("cuda:{}", index)), gpu.properties);
  }
  if (host.nics.empty()) return;
  check_kernel_dmabuf(host);
  for (const Card& nic : host.nics)
    check_nic_dmabuf(host.on("dmabuf_nic", nic.name), host.verbs_facts(nic.name));
  check_peermem(host);
}

}  // namespace framewire::doctor
