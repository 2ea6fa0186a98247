#include "pipeline/transport/link/address.h"

#include <fmt/core.h>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/text.h"

namespace framewire {
namespace {

constexpr std::size_t kLongestShmName = 80;

Scheme parse_scheme(const std::string& name) {
  if (name == "rdma") return Scheme::rdma;
  if (name == "tcp") return Scheme::tcp;
  if (name == "shm") return Scheme::shm;
  throw InputError(
      fmt::format("'{}://' is no transport; {}", name, suggestion(name, {"rdma", "tcp", "shm"})));
}

}  // namespace

Address Address::parse(std::string_view text) {
  Address address;
  std::string_view rest = trimmed(text);
  if (const std::size_t end = rest.find("://"); end != std::string_view::npos) {
    address.scheme = parse_scheme(lowercase(rest.substr(0, end)));
    rest.remove_prefix(end + 3);
  }
  if (address.scheme == Scheme::shm) {
    if (rest.empty() || rest.size() > kLongestShmName || printable(rest) != rest) {
      throw InputError(
          fmt::format("shm:// needs a name of 1 to {} characters, such as shm://camera", kLongestShmName));
    }
    address.host = rest;
    return address;
  }
  const std::size_t colon = rest.rfind(':');
  std::string_view host = rest.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const auto port = colon == std::string_view::npos ? std::nullopt : parse_integer(rest.substr(colon + 1));
  if (host.empty() || !port || (!bracketed && host.find(':') != std::string_view::npos)) {
    throw InputError(
        fmt::format("'{}' is no address; write rdma://host:port, tcp://host:port, shm://name or "
                    "host:port, with an IPv6 host in brackets",
                    text));
  }
  if (*port < 1 || *port > UINT16_MAX)
    throw InputError(fmt::format("the port must be 1 to 65535, not {}", *port));
  address.host = host;
  address.port = static_cast<std::uint16_t>(*port);
  return address;
}

std::string to_string(const Address& address) {
  if (address.scheme == Scheme::shm) return "shm://" + address.host;
  const char* prefix = "";
  if (address.scheme != Scheme::automatic) prefix = address.scheme == Scheme::rdma ? "rdma://" : "tcp://";
  const bool ipv6 = address.host.find(':') != std::string::npos;
  return fmt::format("{}{}:{}", prefix, ipv6 ? "[" + address.host + "]" : address.host, address.port);
}

std::string to_string(const std::vector<Address>& addresses) {
  std::string text;
  for (const Address& address : addresses) text += (text.empty() ? "" : " and ") + to_string(address);
  return text;
}

}  // namespace framewire
