#include "apps/hardware/pci.h"

#include <linux/pci_regs.h>

#include <algorithm>

namespace framewire::doctor {
namespace {

/// Such as "0000:17:00.0". The domain may be longer.
bool is_pci_address(const std::string& name) {
  return std::ranges::count(name, ':') == 2 && name.size() >= 12 && name[name.size() - 2] == '.' &&
         name.find_first_not_of("0123456789abcdef:.") == std::string::npos;
}

/// Configuration space is little-endian on every host.
std::uint32_t config_register(const std::string& config, std::size_t offset, std::size_t bytes) {
  std::uint32_t value = 0;
  while (bytes-- > 0) value = value << 8 | static_cast<unsigned char>(config[offset + bytes]);
  return value;
}

}  // namespace

std::vector<std::string> find_pci_devices(const SystemFiles& system, const char* vendor,
                                          const char* base_class) {
  std::vector<std::string> addresses = system.list("sys/bus/pci/devices");
  std::erase_if(addresses, [&](const std::string& address) {
    const std::string folder = SystemFiles::pci_folder(address);
    return system.text(folder + "/vendor") != vendor ||
           !system.text(folder + "/class").value_or("").starts_with(base_class);
  });
  return addresses;
}

std::string pci_address_in(const std::filesystem::path& path) {
  std::string last;
  for (const std::string part : path) {
    if (is_pci_address(part)) last = part;
  }
  return last;
}

PciPlace pci_place(const SystemFiles& system, const std::string& address) {
  PciPlace place;
  for (const std::string part : system.resolve(SystemFiles::pci_folder(address)).parent_path()) {
    // A domain can nest in a device, as with Intel's VMD; the innermost root counts.
    if (part.starts_with("pci") && part.find(':') != std::string::npos) place = {part, {}};
    if (is_pci_address(part)) place.bridges.push_back(part);
  }
  return place;
}

std::vector<std::string> bridges_between(const PciPlace& one, const PciPlace& other) {
  const auto [ours, theirs] = std::ranges::mismatch(one.bridges, other.bridges);
  std::vector<std::string> bridges(ours, one.bridges.end());
  bridges.insert(bridges.end(), theirs, other.bridges.end());
  return bridges;
}

Acs read_acs(const SystemFiles& system, const std::string& bridge) {
  // Without root, Linux gives the first 64 bytes. The extended capabilities begin at 256.
  const std::string config = system.bytes(SystemFiles::pci_folder(bridge) + "/config").value_or("");
  if (config.size() == PCI_CFG_SPACE_SIZE) return Acs::direct;
  if (config.size() < PCI_CFG_SPACE_EXP_SIZE) return Acs::unreadable;

  constexpr std::size_t kShortestCapability = 8;
  std::size_t offset = PCI_CFG_SPACE_SIZE;
  // Counted, since the list of a faulty or removed device can loop.
  for (std::size_t visited = 0; visited < PCI_CFG_SPACE_EXP_SIZE / kShortestCapability; ++visited) {
    if (offset == 0) return Acs::direct;
    if (offset < PCI_CFG_SPACE_SIZE || offset + kShortestCapability > config.size()) break;
    const std::uint32_t header = config_register(config, offset, 4);
    if (PCI_EXT_CAP_ID(header) == PCI_EXT_CAP_ID_ACS) {
      const std::uint32_t control = config_register(config, offset + PCI_ACS_CTRL, 2);
      return (control & (PCI_ACS_RR | PCI_ACS_CR | PCI_ACS_EC)) != 0 ? Acs::redirects : Acs::direct;
    }
    offset = PCI_EXT_CAP_NEXT(header);
  }
  return Acs::unreadable;
}

}  // namespace framewire::doctor
