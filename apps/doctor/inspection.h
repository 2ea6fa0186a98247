// What the checks share: the hardware that was found, and the findings so far.
#pragma once

#include "apps/doctor/finding.h"
#include "apps/doctor/host_facts.h"
#include "apps/hardware/rdma_devices.h"
#include "pipeline/base/core/limits.h"

namespace framewire::doctor {

/// Room for rings is counted in frames of 4096 x 4096 u16.
inline constexpr std::size_t kReferenceSlotBytes = 32 * kMiB;
inline constexpr std::size_t kReferenceSlots = 8;

/// A NIC or a GPU on the PCI bus.
struct Card {
  /// Such as "mlx5_0" or "cuda:0", or the address of a GPU that CUDA does not offer.
  std::string name;
  std::string pci_address;
};

/// Records the findings on one topic and subject. Its signatures see to it that trouble has a remedy.
struct Reporter {
  std::vector<Finding>& findings;
  std::string topic, subject;

  void ok(std::string detail) const { say(Grade::ok, std::move(detail), ""); }
  void warning(std::string detail, std::string remedy) const {
    say(Grade::warning, std::move(detail), std::move(remedy));
  }
  void unknown(std::string reason, std::string remedy) const {
    say(Grade::unknown, std::move(reason), std::move(remedy));
  }
  void say(Grade grade, std::string detail, std::string remedy) const {
    findings.push_back({topic, subject, grade, std::move(detail), std::move(remedy)});
  }
};

struct Inspection {
  const SystemFiles& system;
  const HostFacts& facts;
  std::vector<RdmaDevice> rdma_devices;
  /// RDMA devices in hardware.
  std::vector<Card> nics;
  /// The GPUs that CUDA opens, or with none, the NVIDIA GPUs on the bus.
  std::vector<Card> gpus;
  bool virtual_machine = false;
  std::vector<Finding> findings;

  Reporter on(std::string topic, std::string subject = "") {
    return {findings, std::move(topic), std::move(subject)};
  }

  /// Null if libibverbs does not list the device.
  const NicFacts* verbs_facts(const std::string& device) const;
};

// Each of these says nothing of hardware that is absent, except the first for RDMA and the first for GPUs.

void check_rdma_devices(Inspection& host);
void check_rdma_ports(Inspection& host);
void check_locked_memory(Inspection& host);
void check_gpus(Inspection& host);
void check_nvidia_driver(Inspection& host);
void check_gpu_registration(Inspection& host);
void check_bar1(Inspection& host);
void check_pcie_links(Inspection& host);
void check_pcie_paths(Inspection& host);
void check_acs(Inspection& host);
void check_iommu(Inspection& host);
void check_numa(Inspection& host);

}  // namespace framewire::doctor
