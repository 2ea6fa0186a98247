// The PCI tree, as /sys describes it.
#pragma once

#include <string>
#include <vector>

#include "pipeline/base/device/system_files.h"

namespace framewire::doctor {

inline constexpr const char* kNvidiaVendor = "0x10de";
inline constexpr const char* kMellanoxVendor = "0x15b3";
inline constexpr const char* kNetworkClass = "0x02";
inline constexpr const char* kDisplayClass = "0x03";

/// The addresses of a vendor's devices of one class, whether or not a driver has them.
std::vector<std::string> find_pci_devices(const SystemFiles& system, const char* vendor,
                                          const char* base_class);

/// The last PCI address in a path under sys/devices, or empty.
std::string pci_address_in(const std::filesystem::path& path);

/// Where a device hangs in the tree.
struct PciPlace {
  /// Such as "pci0000:16", or empty if /sys does not have the device.
  std::string root_complex;
  /// From the root port down to the device's slot.
  std::vector<std::string> bridges;
};

PciPlace pci_place(const SystemFiles& system, const std::string& address);
/// The bridges that lie above one of the two and not the other, which traffic between them crosses.
std::vector<std::string> bridges_between(const PciPlace& one, const PciPlace& other);

/// What a bridge's Access Control Services do with traffic between peers.
enum class Acs { direct, redirects, unreadable };

Acs read_acs(const SystemFiles& system, const std::string& bridge);

}  // namespace framewire::doctor
