#include "pipeline/base/device/system_files.h"

#include <algorithm>
#include <fstream>
#include <sstream>

#include "pipeline/base/core/text.h"

namespace framewire {

bool SystemFiles::exists(const std::string& relative) const {
  std::error_code error;
  return std::filesystem::exists(path(relative), error);
}

std::optional<std::string> SystemFiles::bytes(const std::string& relative) const {
  const std::ifstream file(path(relative), std::ios::binary);
  std::ostringstream content;
  if (!file || !(content << file.rdbuf())) return std::nullopt;
  return content.str();
}

std::optional<std::string> SystemFiles::text(const std::string& relative) const {
  const auto content = bytes(relative);
  if (!content) return std::nullopt;
  return std::string(trimmed(*content));
}

std::vector<std::string> SystemFiles::list(const std::string& relative) const {
  std::vector<std::string> names;
  std::error_code error;
  // A range-for would throw if the device went away meanwhile.
  for (std::filesystem::directory_iterator entry(path(relative), error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  std::ranges::sort(names);
  return names;
}

std::optional<std::int64_t> SystemFiles::integer(const std::string& relative) const {
  return parse_integer(text(relative).value_or(""));
}

std::filesystem::path SystemFiles::resolve(const std::string& relative) const {
  std::error_code error;
  const auto target = std::filesystem::canonical(path(relative), error);
  if (error) return {};
  return target.lexically_relative(std::filesystem::canonical(root_, error));
}

std::optional<std::size_t> SystemFiles::memory_bytes(const std::string& name) const {
  std::istringstream words(text("proc/meminfo").value_or(""));
  for (std::string word; words >> word;) {
    if (std::size_t kib = 0; word == name + ":" && words >> kib) return kib * 1024;
  }
  return std::nullopt;
}

std::optional<int> SystemFiles::numa_node(const std::string& pci_address) const {
  const auto node = integer(pci_folder(pci_address) + "/numa_node");
  if (!node || *node < 0) return std::nullopt;
  return static_cast<int>(*node);
}

std::optional<std::size_t> SystemFiles::bar1_bytes(const std::string& pci_address) const {
  // A line a register: first address, last address, flags. NVIDIA's BAR1 is the second memory window,
  // which is on the third line when BAR0 is 64 bits wide.
  constexpr std::size_t kMemoryWindow = 0x200;
  std::istringstream lines(text(pci_folder(pci_address) + "/resource").value_or(""));
  int windows = 0;
  for (std::size_t first = 0, last = 0, flags = 0; lines >> std::hex >> first >> last >> flags;) {
    if ((flags & kMemoryWindow) != 0 && ++windows == 2) return last - first + 1;
  }
  return std::nullopt;
}

std::optional<PcieLink> SystemFiles::pcie_link(const std::string& pci_address,
                                               const std::string& which) const {
  const std::string stem = pci_folder(pci_address) + "/" + which + "_link_";
  const auto speed = parse_number(split(text(stem + "speed").value_or(""), ' ').front());
  const auto lanes = integer(stem + "width");
  // A virtual function has the speed "Unknown" and a width of 0 or 255.
  if (!speed || !lanes || *lanes < 1 || *lanes > 32) return std::nullopt;
  return PcieLink{*speed, *lanes};
}

std::optional<std::string> SystemFiles::nvidia_driver_version() const {
  std::istringstream words(text("proc/driver/nvidia/version").value_or(""));
  for (std::string word; words >> word;) {
    if (word.find('.') != std::string::npos && word.find_first_not_of("0123456789.") == std::string::npos)
      return word;
  }
  return text("sys/module/nvidia/version");
}

}  // namespace framewire
