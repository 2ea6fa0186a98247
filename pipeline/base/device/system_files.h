#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace framewire {

struct PcieLink {
  double gigatransfers = 0;
  std::int64_t lanes = 0;

  /// One way, before any overhead.
  double bytes_per_ns() const { return gigatransfers * static_cast<double>(lanes) / 8; }
};

/// Reads what Linux says of the hardware in /sys and /proc. Whatever cannot be read is absent.
class SystemFiles {
 public:
  /// `root` holds sys/ and proc/: this host's, or a copy of another's.
  explicit SystemFiles(std::filesystem::path root = "/") : root_(std::move(root)) {}

  std::filesystem::path path(const std::string& relative) const { return root_ / relative; }
  bool exists(const std::string& relative) const;
  std::optional<std::string> bytes(const std::string& relative) const;
  /// Without the white space around it.
  std::optional<std::string> text(const std::string& relative) const;
  /// The names in a folder, sorted.
  std::vector<std::string> list(const std::string& relative) const;
  std::optional<std::int64_t> integer(const std::string& relative) const;
  /// Where symbolic links lead, relative to the root. Empty if they lead nowhere.
  std::filesystem::path resolve(const std::string& relative) const;

  /// A line of /proc/meminfo, such as "MemAvailable".
  std::optional<std::size_t> memory_bytes(const std::string& name) const;

  static std::string pci_folder(const std::string& address) { return "sys/bus/pci/devices/" + address; }
  std::optional<int> numa_node(const std::string& pci_address) const;
  std::optional<std::size_t> bar1_bytes(const std::string& pci_address) const;
  /// `which` is "current" or "max".
  std::optional<PcieLink> pcie_link(const std::string& pci_address, const std::string& which) const;
  std::optional<std::string> nvidia_driver_version() const;

 private:
  std::filesystem::path root_;
};

}  // namespace framewire
