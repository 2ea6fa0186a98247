#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pipeline/base/device/system_files.h"

namespace framewire::doctor {

/// The IP address in a RoCE GID. Absent for an empty entry, and for a link-local one, which every port has.
std::optional<std::string> address_in_gid(const std::string& gid);

/// A network interface's own addresses, IPv4 first, without link-local IPv6.
std::vector<std::string> addresses_of_interface(const SystemFiles& system, const std::string& interface);

}  // namespace framewire::doctor
