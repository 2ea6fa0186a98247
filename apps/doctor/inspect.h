#pragma once

#include "apps/doctor/finding.h"
#include "apps/doctor/host_facts.h"
#include "pipeline/device/system_files.h"

namespace framewire {

/// What helps or hinders RDMA and GPUDirect on a host. It only reads, and takes any files, odd or missing.
std::vector<Finding> inspect_host(const SystemFiles& system, const HostFacts& facts);

/// This host's own IP addresses on active RDMA ports: IPv4 first, and within each, hardware before software.
std::vector<std::string> rdma_ip_addresses(const SystemFiles& system);

}  // namespace framewire
