#include "apps/doctor/host_facts.h"

#include <span>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/limits.h"
#include "pipeline/base/device/gpu_code.h"
#include "pipeline/transport/link/rdma/handles.h"
#include "pipeline/transport/link/rdma/limits.h"
#include "pipeline/transport/link/rdma/verbs_error.h"

namespace framewire {
namespace {

/// A driver that takes dma-bufs objects to the descriptor, and one that does not, to the operation.
bool takes_dmabufs(ibv_pd* domain) {
  const rdma::MemoryRegion region(ibv_reg_dmabuf_mr(domain, 0, 4 * kKiB, 0, -1, 0));
  return region || (errno != EOPNOTSUPP && errno != EPROTONOSUPPORT);
}

std::map<int, int> active_mtus(ibv_context* context) {
  std::map<int, int> mtus;
  ibv_port_attr port{};
  // Ports count from 1, and the first query past the last fails.
  for (std::uint8_t number = 1; number != 0 && ibv_query_port(context, number, &port) == 0; ++number) {
    if (port.active_mtu >= IBV_MTU_256 && port.active_mtu <= IBV_MTU_4096) {
      mtus[number] = 256 << (port.active_mtu - IBV_MTU_256);
    }
  }
  return mtus;
}

NicFacts probe_nic(ibv_device* device) {
  const std::string name = static_cast<const char*>(device->name);
  const rdma::Handle<ibv_context, ibv_close_device> context(ibv_open_device(device));
  if (!context) return {name, errno_text(errno)};
  const rdma::ProtectionDomain domain(ibv_alloc_pd(context.get()));
  if (!domain) return {name, rdma::describe_error("ibv_alloc_pd", errno)};
  return {name, "", takes_dmabufs(domain.get()), active_mtus(context.get())};
}

std::vector<NicFacts> probe_nics() {
  int count = 0;
  const rdma::Handle<ibv_device*, ibv_free_device_list> devices(ibv_get_device_list(&count));
  std::vector<NicFacts> nics;
  if (!devices) return nics;
  for (ibv_device* device : std::span(devices.get(), count)) nics.push_back(probe_nic(device));
  return nics;
}

std::string probe_rdma_cm() {
  const rdma::EventChannel channel(rdma_create_event_channel());
  return channel ? "" : errno_text(errno);
}

std::string probe_kernel(Gpu& gpu) try {
  run_test_kernel(gpu);
  return "";
} catch (const std::exception& error) {
  return error.what();
}

GpuFacts probe_gpu(int index) try {
  const auto gpu = open_gpu(index);
  return {gpu->properties(), "", probe_kernel(*gpu)};
} catch (const std::exception& error) {
  return {{}, error.what()};
}

}  // namespace

HostFacts gather_host_facts() {
  HostFacts facts;
  facts.census = count_gpus();
  for (int index = 0; index < facts.census.count; ++index) facts.gpus.push_back(probe_gpu(index));
  facts.locked_memory_limit = rdma::locked_memory_limit();
  facts.nics = probe_nics();
  if (!facts.nics.empty()) facts.rdma_cm_error = probe_rdma_cm();
  return facts;
}

}  // namespace framewire
