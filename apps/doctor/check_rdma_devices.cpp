// Whether there is an RDMA device, and whether this process may use it.
#include <fmt/core.h>

#include <algorithm>

#include "apps/doctor/inspection.h"
#include "apps/hardware/pci.h"
#include "pipeline/base/core/text.h"
#include "pipeline/transport/link/rdma/limits.h"

namespace framewire::doctor {
namespace {

constexpr const char* kOpenDeviceFiles =
    "let this user read and write /dev/infiniband/*; in Docker, add '--device /dev/infiniband'";

void report_no_device(Inspection& host) {
  const Reporter report = host.on("rdma_device");
  const auto cards = find_pci_devices(host.system, kMellanoxVendor, kNetworkClass);
  if (cards.empty()) {
    report.warning(
        "this host has no RDMA device; tcp:// and shm:// work without one",
        "for rdma://, fit a RoCE or InfiniBand NIC, or try it in software with 'sudo rdma link add "
        "rxe0 type rxe netdev INTERFACE'");
    return;
  }
  report.warning(fmt::format("the Mellanox NIC at {} has no RDMA device; tcp:// and shm:// work without one",
                             join(cards, ", ")),
                 "load its RDMA driver with 'sudo modprobe mlx5_ib', and see dmesg if that fails");
}

void describe_device(const Reporter& report, const RdmaDevice& device) {
  if (!device.software.empty()) {
    report.warning(
        device.software + ", a software device: the CPU copies every byte, and GPU memory is staged",
        "it serves for trials; for speed and GPUDirect, use a RoCE or InfiniBand NIC");
    return;
  }
  report.ok(fmt::format("{}{}{}", device.model.empty() ? "a NIC" : device.model,
                        device.pci_address.empty() ? "" : " at " + device.pci_address,
                        device.firmware.empty() ? "" : ", firmware " + device.firmware));
}

void check_access(Inspection& host) {
  const bool any_opens =
      std::ranges::any_of(host.facts.nics, [](const NicFacts& nic) { return nic.error.empty(); });
  // A container is often given one device of several.
  const Grade shut_out = any_opens ? Grade::warning : Grade::failure;
  for (const RdmaDevice& device : host.rdma_devices) {
    if (host.verbs_facts(device.name) != nullptr) continue;
    host.on("rdma_access", device.name)
        .say(shut_out, "the kernel has this device, but libibverbs does not list it",
             fmt::format("install ibverbs-providers, run 'sudo modprobe ib_uverbs', and {}",
                         kOpenDeviceFiles));
  }
  for (const NicFacts& nic : host.facts.nics) {
    if (nic.error.empty()) continue;
    // The remedy does not go by the error: rdma-core reports a forbidden file as a missing one.
    host.on("rdma_access", nic.name).say(shut_out, "cannot open the device: " + nic.error, kOpenDeviceFiles);
  }
  if (!host.facts.rdma_cm_error.empty()) {
    host.on("rdma_access")
        .say(Grade::failure, "cannot open /dev/infiniband/rdma_cm: " + host.facts.rdma_cm_error,
             fmt::format("run 'sudo modprobe rdma_ucm', and {}", kOpenDeviceFiles));
  } else if (any_opens) {
    host.on("rdma_access").ok("this user can open /dev/infiniband");
  }
}

}  // namespace

void check_rdma_devices(Inspection& host) {
  if (host.rdma_devices.empty() && host.facts.nics.empty()) return report_no_device(host);
  for (const RdmaDevice& device : host.rdma_devices)
    describe_device(host.on("rdma_device", device.name), device);
  for (const NicFacts& nic : host.facts.nics) {
    if (std::ranges::count(host.rdma_devices, nic.name, &RdmaDevice::name) > 0) continue;
    host.on("rdma_device", nic.name)
        .unknown("libibverbs lists it, but /sys/class/infiniband does not, so its ports cannot be inspected",
                 "run 'framewire doctor' where the host's /sys is mounted");
  }
  check_access(host);
}

void check_locked_memory(Inspection& host) {
  if (host.rdma_devices.empty() && host.facts.nics.empty()) return;
  const Reporter report = host.on("locked_memory");
  const auto limit = host.facts.locked_memory_limit;
  if (!limit) return report.ok("no limit");
  // A link locks its queues and message buffers too, so a limit of exactly n slots holds one fewer.
  const std::size_t slots = *limit == 0 ? 0 : (*limit - 1) / kReferenceSlotBytes;
  const std::string detail =
      fmt::format("the limit is {} (ulimit -l {}), which holds {} slots of {}", human_bytes(*limit),
                  *limit / kKiB, slots, human_bytes(kReferenceSlotBytes));
  if (slots >= kReferenceSlots) return report.ok(detail);
  report.say(slots == 0 ? Grade::failure : Grade::warning,
             fmt::format("{}; a ring of {} in host memory needs more than {}", detail, kReferenceSlots,
                         human_bytes(kReferenceSlots * kReferenceSlotBytes)),
             rdma::locked_memory_remedy());
}

}  // namespace framewire::doctor
