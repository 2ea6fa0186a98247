#pragma once

#include "apps/doctor/finding.h"
#include "apps/doctor/host_facts.h"
#include "pipeline/base/device/system_files.h"

namespace framewire {

/// What helps or hinders RDMA and GPUDirect on a host. It only reads, and takes any files, odd or missing.
std::vector<Finding> inspect_host(const SystemFiles& system, const HostFacts& facts);

}  // namespace framewire
