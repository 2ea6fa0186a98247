#include "apps/hardware/ip_addresses.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <set>
#include <sstream>

#include "pipeline/base/core/text.h"

namespace framewire::doctor {
namespace {

std::string address_text(int family, const void* address) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  ::inet_ntop(family, address, text.data(), text.size());
  return text.data();
}

std::vector<std::string> lines_of(const SystemFiles& system, const std::string& file) {
  return split(system.text(file).value_or(""), '\n');
}

/// The trie has a line "|-- ADDRESS" for each leaf, and below it "/32 host LOCAL" if that is our own.
std::set<in_addr_t> own_ipv4_addresses(const SystemFiles& system) {
  constexpr std::string_view kLeaf = "|-- ";
  std::set<in_addr_t> own;
  std::string leaf;
  for (const std::string& line : lines_of(system, "proc/net/fib_trie")) {
    const std::string_view entry = trimmed(line);
    if (entry.starts_with(kLeaf)) leaf = entry.substr(kLeaf.size());
    if (in_addr_t address = 0;
        entry == "/32 host LOCAL" && ::inet_pton(AF_INET, leaf.c_str(), &address) == 1) {
      own.insert(address);
    }
  }
  return own;
}

/// No file ties an IPv4 address to its interface, but the route to the address's subnet does.
bool on_subnet_of(const SystemFiles& system, const std::string& interface, in_addr_t address) {
  return std::ranges::any_of(lines_of(system, "proc/net/route"), [&](const std::string& line) {
    std::istringstream fields(line);
    std::string name;
    std::string unused;
    in_addr_t subnet = 0;
    in_addr_t gateway = 0;
    in_addr_t mask = 0;
    fields >> name >> std::hex >> subnet >> gateway >> unused >> unused >> unused >> unused >> mask;
    return name == interface && gateway == 0 && mask != 0 && (address & mask) == subnet;
  });
}

}  // namespace

std::optional<std::string> address_in_gid(const std::string& gid) {
  in6_addr address{};
  if (::inet_pton(AF_INET6, gid.c_str(), &address) != 1) return std::nullopt;
  if (IN6_IS_ADDR_UNSPECIFIED(&address) || IN6_IS_ADDR_LINKLOCAL(&address)) return std::nullopt;
  if (IN6_IS_ADDR_V4MAPPED(&address)) return address_text(AF_INET, &address.s6_addr[12]);
  return address_text(AF_INET6, &address);
}

std::vector<std::string> addresses_of_interface(const SystemFiles& system, const std::string& interface) {
  std::vector<std::string> addresses;
  for (const in_addr_t address : own_ipv4_addresses(system)) {
    if (on_subnet_of(system, interface, address)) addresses.push_back(address_text(AF_INET, &address));
  }
  // A line begins with 32 hexadecimal digits, which are a GID but for the colons, and ends in the name.
  constexpr std::size_t kDigits = 32;
  for (const std::string& line : lines_of(system, "proc/net/if_inet6")) {
    if (line.size() < kDigits || !line.ends_with(" " + interface)) continue;
    std::vector<std::string> groups;
    for (std::size_t digit = 0; digit < kDigits; digit += 4) groups.push_back(line.substr(digit, 4));
    if (const auto address = address_in_gid(join(groups, ":"))) addresses.push_back(*address);
  }
  return addresses;
}

}  // namespace framewire::doctor
