// Made-up /sys and /proc trees, laid out with the symbolic links that Linux uses.
#pragma once

#include <fmt/core.h>

#include <fstream>
#include <string>

#include "apps/sample_jobs/files.h"
#include "pipeline/base/device/system_files.h"

namespace framewire {

class MadeUpSysfs {
 public:
  SystemFiles files() const { return SystemFiles(folder_ / "root"); }

  void write_bytes(const std::string& file, const std::string& bytes) const {
    std::filesystem::create_directories(at(file).parent_path());
    std::ofstream(at(file), std::ios::binary) << bytes;
  }
  void write(const std::string& file, const std::string& line) const { write_bytes(file, line + "\n"); }
  void remove(const std::string& path) const { std::filesystem::remove_all(at(path)); }

  /// Makes or replaces a relative link to the folder `target`, and that folder too.
  void link(const std::string& name, const std::string& target) const {
    std::filesystem::create_directories(at(target));
    std::filesystem::create_directories(at(name).parent_path());
    std::filesystem::remove(at(name));
    std::filesystem::create_directory_symlink(std::filesystem::relative(at(target), at(name).parent_path()),
                                              at(name));
  }

  static std::string pci(const std::string& address, const std::string& file) {
    return SystemFiles::pci_folder(address) + "/" + file;
  }

  /// `place` is such as "pci0000:16/0000:16:02.0/0000:17:00.0". Adding an address again moves it.
  std::string add_pci(const std::string& place, const std::string& vendor, const std::string& kind,
                      int node) const {
    std::string address = std::filesystem::path(place).filename();
    link(SystemFiles::pci_folder(address), "sys/devices/" + place);
    write(pci(address, "vendor"), vendor);
    write(pci(address, "class"), kind);
    write(pci(address, "numa_node"), std::to_string(node));
    set_link(address, "current", "16.0 GT/s PCIe", 16);
    set_link(address, "max", "16.0 GT/s PCIe", 16);
    return address;
  }

  void add_bridge(const std::string& place) const { set_acs(add_pci(place, "0x1000", "0x060400", 0), 0); }

  void add_gpu(const std::string& place, int node = 0) const {
    const std::string address = add_pci(place, "0x10de", "0x030200", node);
    link(pci(address, "driver"), "sys/bus/pci/drivers/nvidia");
    set_bar1(address, std::uint64_t{64} << 30);
  }

  /// An active RoCE port with no IP address yet.
  void add_nic(const std::string& place, const std::string& name, const std::string& interface,
               int node = 0) const {
    add_pci(place, "0x15b3", "0x020000", node);
    const std::string card = "sys/devices/" + place;
    add_rdma_device(card, name, interface);
    link("sys/class/infiniband/" + name + "/device", card);
    write("sys/class/infiniband/" + name + "/hca_type", "MT4125");
    write("sys/class/infiniband/" + name + "/fw_ver", "22.39.1002");
  }

  void add_rdma_device(const std::string& parent, const std::string& name,
                       const std::string& interface) const {
    link("sys/class/infiniband/" + name, parent + "/infiniband/" + name);
    link("sys/class/net/" + interface, parent + "/net/" + interface);
    write("sys/class/net/" + interface + "/mtu", "9000");
    write("sys/class/net/" + interface + "/dev_port", "0");
    write("sys/class/infiniband/" + name + "/node_type", "1: CA");
    write(port(name, "state"), "4: ACTIVE");
    write(port(name, "phys_state"), "5: LinkUp");
    write(port(name, "rate"), "100 Gb/sec (4X EDR)");
    write(port(name, "link_layer"), "Ethernet");
    set_gid(name, 0, "fe80:0000:0000:0000:0200:5eff:fe00:5301", "RoCE v2", interface);
    write(port(name, "gids/9"), "0000:0000:0000:0000:0000:0000:0000:0000");
  }

  static std::string port(const std::string& device, const std::string& file) {
    return "sys/class/infiniband/" + device + "/ports/1/" + file;
  }

  void set_gid(const std::string& device, int index, const std::string& gid, const std::string& type,
               const std::string& interface) const {
    write(port(device, fmt::format("gids/{}", index)), gid);
    write(port(device, fmt::format("gid_attrs/types/{}", index)), type);
    write(port(device, fmt::format("gid_attrs/ndevs/{}", index)), interface);
  }

  void set_link(const std::string& address, const std::string& which, const std::string& speed,
                int lanes) const {
    write(pci(address, which + "_link_speed"), speed);
    write(pci(address, which + "_link_width"), std::to_string(lanes));
  }

  void set_bar1(const std::string& address, std::uint64_t bytes) const {
    constexpr std::uint64_t kBase = 0x380000000000;
    write(
        pci(address, "resource"),
        fmt::format(
            "0x00000000d0000000 0x00000000d0ffffff 0x0000000000040200\n{:#018x} {:#018x} 0x000000000014220c",
            kBase, kBase + bytes - 1));
  }

  /// The bridge's extended capabilities are error reporting, and at 0x148 ACS, which offers every control.
  void set_acs(const std::string& bridge, char control) const {
    std::string config(4096, '\0');
    config.replace(0x100, 4, {'\x01', '\x00', '\x81', '\x14'});
    config.replace(0x148, 7, {'\x0d', '\x00', '\x01', '\x00', '\x7f', '\x00', control});
    write_bytes(pci(bridge, "config"), config);
  }

  void set_iommu(const std::string& address, int group, const std::string& type) const {
    link(pci(address, "iommu_group"), fmt::format("sys/kernel/iommu_groups/{}", group));
    write(pci(address, "iommu_group/type"), type);
  }

  void add_numa_node(int node, int socket) const {
    write(fmt::format("sys/devices/system/node/node{}/cpulist", node),
          fmt::format("{}-{}", node * 16, node * 16 + 15));
    write(fmt::format("sys/devices/system/cpu/cpu{}/topology/physical_package_id", node * 16),
          std::to_string(socket));
  }

 private:
  std::filesystem::path at(const std::string& relative) const { return folder_ / "root" / relative; }

  TemporaryFolder folder_;
};

}  // namespace framewire
