#include "apps/doctor/inspect.h"

#include <fmt/core.h>

#include <algorithm>

#include "apps/doctor/inspection.h"
#include "apps/hardware/pci.h"

namespace framewire {
namespace {

using namespace doctor;

std::vector<Card> nic_cards(const std::vector<RdmaDevice>& devices) {
  std::vector<Card> cards;
  for (const RdmaDevice& device : devices) {
    if (!device.pci_address.empty()) cards.push_back({device.name, device.pci_address});
  }
  return cards;
}

std::vector<Card> gpu_cards(const SystemFiles& system, const HostFacts& facts) {
  std::vector<Card> cards;
  for (std::size_t index = 0; index < facts.gpus.size(); ++index) {
    const GpuFacts& gpu = facts.gpus[index];
    if (gpu.error.empty()) cards.push_back({fmt::format("cuda:{}", index), gpu.properties.pci_address});
  }
  if (!cards.empty()) return cards;
  for (const std::string& address : find_pci_devices(system, kNvidiaVendor, kDisplayClass)) {
    cards.push_back({address, address});
  }
  return cards;
}

bool is_virtual_machine(const SystemFiles& system) {
  return system.text("proc/cpuinfo").value_or("").find(" hypervisor") != std::string::npos ||
         system.text("sys/class/dmi/id/sys_vendor") == "QEMU";
}

}  // namespace

const NicFacts* Inspection::verbs_facts(const std::string& device) const {
  const auto found = std::ranges::find(facts.nics, device, &NicFacts::name);
  return found == facts.nics.end() ? nullptr : &*found;
}

std::vector<Finding> inspect_host(const SystemFiles& system, const HostFacts& facts) {
  const std::vector<RdmaDevice> devices = read_rdma_devices(system);
  Inspection host{
      system, facts, devices, nic_cards(devices), gpu_cards(system, facts), is_virtual_machine(system)};
  for (const auto check : {check_rdma_devices, check_rdma_ports, check_locked_memory, check_gpus,
                           check_nvidia_driver, check_gpu_registration, check_bar1, check_pcie_links,
                           check_pcie_paths, check_acs, check_iommu, check_numa}) {
    check(host);
  }
  return std::move(host.findings);
}

}  // namespace framewire
