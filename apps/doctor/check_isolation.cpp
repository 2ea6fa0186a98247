// ACS and the IOMMU, which keep devices from each other, and so can keep a NIC or a GPU from a GPU.
#include <fmt/core.h>

#include <map>
#include <set>

#include "apps/doctor/inspection.h"
#include "apps/hardware/pci.h"
#include "pipeline/base/core/text.h"

namespace framewire::doctor {
namespace {

constexpr const char* kKeepAcsInVm =
    "a virtual machine must keep ACS on; have its host enable ATS on the NIC, or let frames be staged";

/// Every card that may exchange frames with a GPU, and the GPUs. Empty if there is no such pair.
std::vector<Card> peer_cards(const Inspection& host) {
  std::vector<Card> cards = host.nics;
  cards.insert(cards.end(), host.gpus.begin(), host.gpus.end());
  if (host.gpus.empty() || cards.size() < 2) cards.clear();
  return cards;
}

/// Absent if /sys lacks one of the cards.
std::optional<std::set<std::string>> bridges_on_paths(const Inspection& host) {
  std::set<std::string> bridges;
  for (const Card& card : peer_cards(host)) {
    const PciPlace place = pci_place(host.system, card.pci_address);
    if (place.root_complex.empty()) return std::nullopt;
    for (const Card& gpu : host.gpus) {
      const auto between = bridges_between(place, pci_place(host.system, gpu.pci_address));
      bridges.insert(between.begin(), between.end());
    }
  }
  return bridges;
}

enum class Iommu { off, pass_through, translating, unreadable };

Iommu iommu_of(const SystemFiles& system, const Card& card) {
  const std::string folder = SystemFiles::pci_folder(card.pci_address);
  if (!system.exists(folder)) return Iommu::unreadable;
  if (!system.exists(folder + "/iommu_group")) return Iommu::off;
  if (const auto type = system.text(folder + "/iommu_group/type")) {
    return *type == "identity" ? Iommu::pass_through : Iommu::translating;
  }
  // Older kernels have no such file.
  for (const std::string& word : split(system.text("proc/cmdline").value_or(""), ' ')) {
    if (word == "iommu=pt" || word == "iommu.passthrough=1") return Iommu::pass_through;
  }
  return Iommu::unreadable;
}

}  // namespace

void check_acs(Inspection& host) {
  if (peer_cards(host).empty()) return;
  const Reporter report = host.on("acs");
  const auto bridges = bridges_on_paths(host);
  if (!bridges) {
    return report.unknown("/sys does not show every card in the PCIe tree",
                          "run 'sudo framewire doctor' on the physical host");
  }
  std::map<Acs, std::vector<std::string>> by_state;
  for (const std::string& bridge : *bridges) by_state[read_acs(host.system, bridge)].push_back(bridge);

  if (const auto& redirecting = by_state[Acs::redirects]; !redirecting.empty()) {
    report.warning(
        fmt::format("ACS redirects peer traffic at {}; reads of GPU memory can fail with a local "
                    "protection error, and writes can vanish",
                    join(redirecting, ", ")),
        host.virtual_machine
            ? kKeepAcsInVm
            : fmt::format("turn ACS off in the firmware, or until the next boot with 'sudo setpci -s {} "
                          "ECAP_ACS+6.w=0' for each bridge; a host of virtual machines needs it on",
                          redirecting.front()));
  } else if (host.virtual_machine) {
    report.unknown("a virtual machine does not see the physical bridges' ACS", kKeepAcsInVm);
  } else if (const auto& unreadable = by_state[Acs::unreadable]; !unreadable.empty()) {
    report.unknown(fmt::format("the ACS state of {} cannot be read; that needs root", join(unreadable, ", ")),
                   "run 'sudo framewire doctor', or see ACSCtl in 'sudo lspci -vv'");
  } else {
    report.ok("no bridge on the way to a GPU redirects peer traffic");
  }
}

void check_iommu(Inspection& host) {
  std::map<Iommu, std::vector<std::string>> by_mode;
  for (const Card& card : peer_cards(host)) by_mode[iommu_of(host.system, card)].push_back(card.name);
  const Reporter report = host.on("iommu");
  for (const auto& [mode, names] : by_mode) {
    const std::string cards = join(names, ", ");
    switch (mode) {
      case Iommu::off:
        report.ok(fmt::format("off for {}{}", cards,
                              host.virtual_machine ? ", as far as a virtual machine sees" : ""));
        break;
      case Iommu::pass_through:
        report.ok("pass-through for " + cards);
        break;
      case Iommu::translating:
        report.warning(
            fmt::format("translating for {}, which can block or lose transfers to and from GPU memory",
                        cards),
            "add iommu=pt to the kernel's command line (on Arm, iommu.passthrough=1), and restart");
        break;
      case Iommu::unreadable:
        report.unknown(
            fmt::format("/sys does not give the IOMMU's mode for {}", cards),
            "see 'sudo dmesg | grep -i iommu' on the physical host; it should be off or pass-through");
        break;
    }
  }
}

}  // namespace framewire::doctor
