#include "apps/hardware/rdma_devices.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "apps/hardware/ip_addresses.h"
#include "apps/hardware/pci.h"
#include "pipeline/base/core/text.h"

namespace framewire::doctor {
namespace {

/// The name in a file that reads "4: ACTIVE".
std::string enumerator_in(const SystemFiles& system, const std::string& file) {
  return std::string(trimmed(split(system.text(file).value_or(""), ':').back()));
}

std::vector<PortAddress> roce_addresses(const SystemFiles& system, const std::string& port_folder) {
  std::vector<PortAddress> addresses;
  for (const std::string& index : system.list(port_folder + "/gids")) {
    const auto entry = [&](const char* table) {
      return system.text(fmt::format("{}/{}/{}", port_folder, table, index)).value_or("");
    };
    const auto ip = address_in_gid(entry("gids"));
    if (!ip) continue;
    // An address has an entry for each RoCE version.
    const bool v1 = entry("gid_attrs/types") != "RoCE v2";
    if (const auto known = std::ranges::find(addresses, *ip, &PortAddress::ip); known != addresses.end()) {
      known->roce_v1_only = known->roce_v1_only && v1;
    } else {
      addresses.push_back({*ip, entry("gid_attrs/ndevs"), v1});
    }
  }
  return addresses;
}

/// The port's own interface, then any that share it, such as IPoIB partitions.
std::vector<std::string> interfaces_of(const SystemFiles& system, const std::string& folder, int port) {
  if (const auto named = system.text(fmt::format("{}/ports/{}/gid_attrs/ndevs/0", folder, port)))
    return {*named};
  if (const auto parent = system.text(folder + "/parent")) return {*parent};
  std::vector<std::string> names = system.list(folder + "/device/net");
  std::erase_if(names, [&](const std::string& name) {
    return system.integer(fmt::format("{}/device/net/{}/dev_port", folder, name)).value_or(0) != port - 1;
  });
  return names;
}

RdmaPort read_port(const SystemFiles& system, const std::string& device_folder, int number) {
  const std::string folder = fmt::format("{}/ports/{}", device_folder, number);
  RdmaPort port{.number = number,
                .state = enumerator_in(system, folder + "/state"),
                .physical_state = enumerator_in(system, folder + "/phys_state"),
                .rate = system.text(folder + "/rate").value_or("")};
  if (system.text(folder + "/link_layer") == "InfiniBand") port.fabric = Fabric::infiniband;
  if (enumerator_in(system, device_folder + "/node_type") == "RNIC") port.fabric = Fabric::iwarp;
  const auto interfaces = interfaces_of(system, device_folder, number);
  if (!interfaces.empty()) port.interface = interfaces.front();
  if (port.fabric == Fabric::roce) {
    port.addresses = roce_addresses(system, folder);
    return port;
  }
  // The GIDs of other fabrics hold no IP address.
  for (const std::string& interface : interfaces) {
    for (const std::string& ip : addresses_of_interface(system, interface))
      port.addresses.push_back({ip, interface});
  }
  return port;
}

/// Users choose a software device's name, but not its description.
std::string software_kind(const SystemFiles& system, const std::string& folder) {
  const std::string description = lowercase(system.text(folder + "/node_desc").value_or(""));
  if (description.starts_with("software iwarp")) return "Soft-iWARP";
  return description == "rxe" || system.exists(folder + "/parent") ? "Soft-RoCE" : "";
}

RdmaDevice read_device(const SystemFiles& system, const std::string& name) {
  const std::string folder = "sys/class/infiniband/" + name;
  RdmaDevice device{.name = name,
                    .software = software_kind(system, folder),
                    .model = system.text(folder + "/hca_type").value_or(""),
                    .firmware = system.text(folder + "/fw_ver").value_or("")};
  // A software device may link to the Ethernet card beneath it, which does no RDMA itself.
  if (device.software.empty()) device.pci_address = pci_address_in(system.resolve(folder + "/device"));
  for (const std::string& port : system.list(folder + "/ports")) {
    if (const auto number = parse_integer(port); number && *number >= 1 && *number <= UINT8_MAX) {
      device.ports.push_back(read_port(system, folder, static_cast<int>(*number)));
    }
  }
  return device;
}

}  // namespace

std::vector<RdmaDevice> read_rdma_devices(const SystemFiles& system) {
  std::vector<RdmaDevice> devices;
  for (const std::string& name : system.list("sys/class/infiniband"))
    devices.push_back(read_device(system, name));
  return devices;
}

}  // namespace framewire::doctor

namespace framewire {

std::vector<std::string> rdma_ip_addresses(const SystemFiles& system) {
  // The key says whether it is IPv6, and whether the device is software.
  std::multimap<std::pair<bool, bool>, std::string> ranked;
  for (const auto& device : doctor::read_rdma_devices(system)) {
    for (const auto& port : device.ports) {
      if (!port.can_carry()) continue;
      for (const auto& address : port.addresses) {
        ranked.insert({{address.ip.find(':') != std::string::npos, !device.software.empty()}, address.ip});
      }
    }
  }
  std::vector<std::string> ips;
  for (const auto& [rank, ip] : ranked) {
    if (std::ranges::find(ips, ip) == ips.end()) ips.push_back(ip);
  }
  return ips;
}

}  // namespace framewire
