// RDMA devices and their ports, as /sys/class/infiniband describes them.
#pragma once

#include <string>
#include <vector>

#include "pipeline/base/device/system_files.h"

namespace framewire::doctor {

enum class Fabric { roce, infiniband, iwarp };

struct PortAddress {
  std::string ip;
  /// Such as "eth2" or "ib0".
  std::string interface;
  /// It has a RoCE v1 GID and no RoCE v2 one.
  bool roce_v1_only = false;
};

struct RdmaPort {
  int number = 0;
  Fabric fabric = Fabric::roce;
  /// Such as "ACTIVE", "LinkUp" and "100 Gb/sec (4X EDR)". Empty if unreadable.
  std::string state, physical_state, rate;
  /// Its network interface, or empty if this process sees none.
  std::string interface;
  std::vector<PortAddress> addresses;

  bool active() const { return state == "ACTIVE"; }
  /// Frames go by RDMA write with immediate, which iWARP lacks.
  bool can_carry() const { return active() && fabric != Fabric::iwarp; }
};

struct RdmaDevice {
  std::string name;
  /// "Soft-RoCE" or "Soft-iWARP", or empty for hardware.
  std::string software;
  /// Empty if it is not on the PCI bus.
  std::string pci_address;
  std::string model, firmware;
  std::vector<RdmaPort> ports;
};

std::vector<RdmaDevice> read_rdma_devices(const SystemFiles& system);

}  // namespace framewire::doctor

namespace framewire {

/// This host's own IP addresses on ports that can carry frames: IPv4 first, and within each, hardware before
/// software.
std::vector<std::string> rdma_ip_addresses(const SystemFiles& system);

}  // namespace framewire
