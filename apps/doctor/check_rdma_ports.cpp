// Each RDMA port's state, addresses and MTU.
#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "apps/doctor/inspection.h"
#include "pipeline/base/core/text.h"

namespace framewire::doctor {
namespace {

constexpr std::int64_t kLargestPathMtu = 4096;
/// What Linux sets aside in an Ethernet frame for RoCE's headers.
constexpr std::int64_t kRoceHeaderBytes = 96;

const char* fabric_name(Fabric fabric) { return fabric == Fabric::infiniband ? "InfiniBand" : "RoCE"; }

std::string interface_or_placeholder(const std::string& name) { return name.empty() ? "INTERFACE" : name; }

std::string remedy_for_inactive(const RdmaPort& port) {
  if (port.fabric != Fabric::infiniband) {
    return fmt::format("run 'sudo ip link set {} up', and check the cable and the switch port",
                       interface_or_placeholder(port.interface));
  }
  if (port.state == "INIT" || port.state == "ARMED") {
    return "start a subnet manager: opensm on one host, or the switch's own";
  }
  return "check the cable, and that the other end is up and set to InfiniBand too";
}

void check_state(const Reporter& report, const RdmaPort& port, Grade if_unusable) {
  if (port.fabric == Fabric::iwarp) {
    return report.say(if_unusable,
                      "it is iWARP, which has no RDMA write with immediate, so rdma:// cannot use it",
                      "switch the NIC to RoCE if it has both, or use tcp://");
  }
  if (port.state.empty()) return report.unknown("its state cannot be read", "see 'rdma link' or ibv_devinfo");
  if (port.active()) {
    return report.ok(
        fmt::format("active, {}{}", fabric_name(port.fabric), port.rate.empty() ? "" : ", " + port.rate));
  }
  report.say(
      if_unusable,
      fmt::format("its state is {}{}", port.state,
                  port.physical_state.empty() ? "" : ", and its physical state " + port.physical_state),
      remedy_for_inactive(port));
}

void check_addresses(const Reporter& report, const RdmaPort& port, Grade if_unusable) {
  if (port.fabric == Fabric::infiniband && port.interface.empty()) {
    return report.say(if_unusable, "it has no IPoIB interface, and rdma:// finds ports by IP address",
                      "run 'sudo modprobe ib_ipoib', and give the new interface an address");
  }
  if (port.addresses.empty()) {
    return report.say(
        if_unusable, "it has no IP address, by which rdma:// finds ports",
        fmt::format("run 'sudo ip address add ADDRESS/PREFIX dev {}'; in Docker, add '--network host'",
                    interface_or_placeholder(port.interface)));
  }
  std::vector<std::string> places;
  places.reserve(port.addresses.size());
  for (const PortAddress& address : port.addresses) {
    places.push_back(address.interface.empty() ? address.ip : address.ip + " on " + address.interface);
  }
  if (std::ranges::all_of(port.addresses, &PortAddress::roce_v1_only)) {
    return report.warning(
        fmt::format("only RoCE v1 for {}, which crosses no router and reaches no RoCE v2 peer",
                    join(places, ", ")),
        "update the NIC's firmware and driver, or use a NIC with RoCE v2, such as ConnectX-4 or later");
  }
  report.ok(fmt::format("{} with {}", port.fabric == Fabric::roce ? "RoCE v2" : fabric_name(port.fabric),
                        join(places, ", ")));
}

void check_infiniband_mtu(const Reporter& report, const RdmaPort& port, const NicFacts* nic) {
  if (nic == nullptr || !nic->active_mtu.contains(port.number)) {
    return report.unknown("the device could not be asked for its MTU", "see active_mtu in ibv_devinfo");
  }
  const int mtu = nic->active_mtu.at(port.number);
  if (mtu >= kLargestPathMtu) return report.ok(fmt::format("packets of {} bytes", mtu));
  report.warning(fmt::format("packets of {} bytes; {} would be faster", mtu, kLargestPathMtu),
                 "raise the MTU in the subnet manager and on the switch");
}

void check_ethernet_mtu(const Reporter& report, const SystemFiles& system, const RdmaPort& port) {
  // The interface that has the address counts, and it may be a VLAN with an MTU of its own.
  const std::string& interface = port.addresses.empty() ? port.interface : port.addresses.front().interface;
  const auto mtu = system.integer("sys/class/net/" + interface + "/mtu");
  if (!mtu || *mtu <= kRoceHeaderBytes) {
    return report.unknown("its network interface's MTU cannot be read", "see 'ip link' on the host");
  }
  const auto packet =
      std::bit_floor(static_cast<std::uint64_t>(std::min(*mtu - kRoceHeaderBytes, kLargestPathMtu)));
  const std::string detail =
      fmt::format("{} has MTU {}, which gives RoCE packets of {} bytes", interface, *mtu, packet);
  if (packet == kLargestPathMtu) return report.ok(detail);
  report.warning(
      fmt::format("{}; {} would be faster", detail, kLargestPathMtu),
      fmt::format("run 'sudo ip link set {} mtu 9000', and match it on the peer and every switch between",
                  interface));
}

bool any_port(const Inspection& host, bool (*wanted)(const RdmaPort&)) {
  return std::ranges::any_of(
      host.rdma_devices, [&](const RdmaDevice& device) { return std::ranges::any_of(device.ports, wanted); });
}

}  // namespace

void check_rdma_ports(Inspection& host) {
  // A spare port, such as the second of a dual-port card, is no failure.
  const bool any_active = any_port(host, [](const RdmaPort& port) { return port.can_carry(); });
  const bool any_usable =
      any_port(host, [](const RdmaPort& port) { return port.can_carry() && !port.addresses.empty(); });
  for (const RdmaDevice& device : host.rdma_devices) {
    if (device.ports.empty()) {
      host.on("port_state", device.name).unknown("/sys lists no port", "see 'rdma link' or ibv_devinfo");
    }
    for (const RdmaPort& port : device.ports) {
      const std::string subject = fmt::format("{} port {}", device.name, port.number);
      check_state(host.on("port_state", subject), port, any_active ? Grade::warning : Grade::failure);
      if (!port.can_carry()) continue;
      check_addresses(host.on("gid", subject), port, any_usable ? Grade::warning : Grade::failure);
      if (port.fabric == Fabric::infiniband) {
        check_infiniband_mtu(host.on("mtu", subject), port, host.verbs_facts(device.name));
      } else {
        check_ethernet_mtu(host.on("mtu", subject), host.system, port);
      }
    }
  }
}

}  // namespace framewire::doctor
