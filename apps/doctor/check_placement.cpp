// How near each NIC is to each GPU: in the PCIe tree, and by NUMA node.
#include <fmt/core.h>

#include <algorithm>

#include "apps/doctor/inspection.h"
#include "apps/hardware/pci.h"
#include "pipeline/base/core/text.h"

namespace framewire::doctor {
namespace {

/// Nearest first.
enum class Distance { same_switch, same_root_complex, across_root_complexes, across_sockets, unknown };

/// A socket can hold several NUMA nodes, so this goes by the package of the node's first core.
std::optional<std::int64_t> socket_of(const SystemFiles& system, const Card& card) {
  const auto node = system.numa_node(card.pci_address);
  if (!node) return std::nullopt;
  const std::string cores =
      system.text(fmt::format("sys/devices/system/node/node{}/cpulist", *node)).value_or("");
  return system.integer(fmt::format("sys/devices/system/cpu/cpu{}/topology/physical_package_id",
                                    cores.substr(0, cores.find_first_not_of("0123456789"))));
}

Distance distance_between(const SystemFiles& system, const Card& nic, const Card& gpu) {
  const PciPlace one = pci_place(system, nic.pci_address);
  const PciPlace other = pci_place(system, gpu.pci_address);
  if (one.root_complex.empty() || other.root_complex.empty()) return Distance::unknown;
  if (one.root_complex == other.root_complex) {
    const bool one_root_port =
        !one.bridges.empty() && !other.bridges.empty() && one.bridges[0] == other.bridges[0];
    return one_root_port ? Distance::same_switch : Distance::same_root_complex;
  }
  const auto nic_socket = socket_of(system, nic);
  const auto gpu_socket = socket_of(system, gpu);
  return nic_socket && gpu_socket && nic_socket != gpu_socket ? Distance::across_sockets
                                                              : Distance::across_root_complexes;
}

std::string remedy_for_distance(const Inspection& host, const Card& gpu) {
  const auto distance = [&](const Card& nic) { return distance_between(host.system, nic, gpu); };
  const Card& nearest = *std::ranges::min_element(host.nics, {}, distance);
  if (distance(nearest) <= Distance::same_root_complex) {
    return fmt::format("with {}, use the address of {}, which is nearer", gpu.name, nearest.name);
  }
  return "move the cards under one PCIe switch or root complex; or, if it proves slow, stage frames with "
         "'gpudirect: off'";
}

void check_path(Inspection& host, const Card& nic, const Card& gpu) {
  const Reporter report = host.on("pcie_path", fmt::format("{} to {}", nic.name, gpu.name));
  const Distance distance = distance_between(host.system, nic, gpu);
  if (distance == Distance::same_switch) return report.ok("under the same PCIe switch");
  if (distance == Distance::unknown || host.virtual_machine) {
    return report.unknown(host.virtual_machine ? "a virtual machine's PCIe tree need not be the real one"
                                               : "/sys does not show both in the PCIe tree",
                          "see 'lspci -t' on the physical host; real transfers show whether the path works");
  }
  if (distance == Distance::same_root_complex) {
    return report.ok(
        "under the same root complex, through the CPU, where reading the GPU can be slower than writing");
  }
  report.warning(fmt::format("{}, where GPUDirect is slow or fails", distance == Distance::across_sockets
                                                                         ? "across CPU sockets"
                                                                         : "under different root complexes"),
                 remedy_for_distance(host, gpu));
}

std::size_t count_numa_nodes(const SystemFiles& system) {
  return std::ranges::count_if(system.list("sys/devices/system/node"), [](const std::string& name) {
    return name.starts_with("node") && parse_integer(name.substr(4));
  });
}

void check_node(Inspection& host, const Card& card, bool is_gpu) {
  const Reporter report = host.on("numa", card.name);
  const auto node = host.system.numa_node(card.pci_address);
  if (!node) {
    return report.unknown(
        "the host has several NUMA nodes, and the firmware does not say which has this card",
        "update the firmware, or find the slot's node in the board's manual and set 'numa'");
  }
  const auto elsewhere = [&](const Card& nic) {
    return host.system.numa_node(nic.pci_address).value_or(*node) != *node;
  };
  if (is_gpu && !host.nics.empty() && std::ranges::all_of(host.nics, elsewhere)) {
    return report.warning(
        fmt::format("on node {}, which has no RDMA NIC, so staged frames cross nodes", *node),
        fmt::format("move a NIC to a slot of node {}", *node));
  }
  report.ok(fmt::format("on node {}", *node));
}

}  // namespace

void check_pcie_paths(Inspection& host) {
  for (const Card& gpu : host.gpus) {
    for (const Card& nic : host.nics) check_path(host, nic, gpu);
  }
}

void check_numa(Inspection& host) {
  if (host.nics.empty() && host.gpus.empty()) return;
  const std::size_t nodes = count_numa_nodes(host.system);
  if (nodes == 0) return host.on("numa").unknown("/sys lists no NUMA node", "see lscpu on the physical host");
  if (nodes == 1) return host.on("numa").ok("one node, so all memory is equally near");
  for (const Card& nic : host.nics) check_node(host, nic, false);
  for (const Card& gpu : host.gpus) check_node(host, gpu, true);
}

}  // namespace framewire::doctor
