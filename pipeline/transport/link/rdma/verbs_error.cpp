#include "pipeline/transport/link/rdma/verbs_error.h"

#include <fmt/core.h>

#include "pipeline/base/core/error.h"

namespace framewire::rdma {
namespace {

const char* likely_cause_of_errno(int error) {
  switch (error) {
    case ENOMEM:
    case EPERM:
      return "the locked-memory limit (ulimit -l) is too low, or the device has run out of resources";
    case EACCES:
      return "this user may not open /dev/infiniband";
    case ENODEV:
    case ENOENT:
      return "no RDMA device serves this address, its driver is not loaded, or this user may not open "
             "/dev/infiniband";
    case EOPNOTSUPP:
    case EPROTONOSUPPORT:
      return "the NIC's driver or this rdma-core does not offer the operation";
    case EFAULT:
      return "the NIC's driver cannot map this memory";
    case ENETUNREACH:
    case EHOSTUNREACH:
    case ETIMEDOUT:
      return "there is no route to the peer through an RDMA device, or its port is down";
    default:
      return "the device refused the request or was reset; dmesg and 'framewire doctor' say more";
  }
}

const char* likely_cause_of_status(ibv_wc_status status) {
  switch (status) {
    case IBV_WC_LOC_PROT_ERR:
      return "the NIC could not reach this host's buffer. With GPU memory, PCIe ACS is redirecting peer "
             "traffic or "
             "the IOMMU is translating it";
    case IBV_WC_REM_ACCESS_ERR:
    case IBV_WC_REM_OP_ERR:
      return "the target's NIC could not write its buffer: the peer has gone, or PCIe ACS or the IOMMU on "
             "that host "
             "blocks its GPU";
    case IBV_WC_RETRY_EXC_ERR:
      return "the peer is down or unplugged, the MTUs differ, or the fabric drops RoCE packets ('tos' must "
             "select its lossless class)";
    case IBV_WC_RNR_RETRY_EXC_ERR:
      return "the peer has stopped posting receives";
    case IBV_WC_LOC_LEN_ERR:
    case IBV_WC_REM_INV_REQ_ERR:
      return "a message is longer than the port or the receive buffer allows, or the MTUs differ";
    case IBV_WC_WR_FLUSH_ERR:
      return "the connection was closed, or an earlier request failed";
    default:
      return "a fault in the NIC or its firmware; see dmesg";
  }
}

const char* likely_cause_of_event(rdma_cm_event_type type) {
  switch (type) {
    case RDMA_CM_EVENT_REJECTED:
      return "nothing listens by RDMA on that port";
    case RDMA_CM_EVENT_ADDR_ERROR:
    case RDMA_CM_EVENT_ROUTE_ERROR:
      return "the address is not on a network that an RDMA device here reaches, or that host is down";
    case RDMA_CM_EVENT_UNREACHABLE:
    case RDMA_CM_EVENT_CONNECT_ERROR:
      return "the peer has no RDMA device on that address, or the network drops RoCE (UDP port 4791)";
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
      return "the NIC was removed or its driver unloaded";
    default:
      return "the peer closed the connection, or its process ended";
  }
}

}  // namespace

std::string describe_error(const char* operation, int error) {
  return describe_error(operation, error, likely_cause_of_errno(error));
}

std::string describe_error(const char* operation, int error, const char* likely_cause) {
  return fmt::format("{} failed: {} (errno {} = {:#x}). Likely cause: {}", operation, errno_text(error),
                     error, error, likely_cause);
}

std::string describe_completion(const char* operation, const ibv_wc& completion) {
  return fmt::format("{} failed: {} (status {}, vendor code {} = {:#x}). Likely cause: {}", operation,
                     ibv_wc_status_str(completion.status), static_cast<int>(completion.status),
                     completion.vendor_err, completion.vendor_err, likely_cause_of_status(completion.status));
}

std::string describe_event(rdma_cm_event_type type, int status) {
  const std::string detail =
      status < 0 ? errno_text(-status) : fmt::format("status {} = {:#x}", status, status);
  return fmt::format("rdma_cm reports {} ({}). Likely cause: {}", rdma_event_str(type), detail,
                     likely_cause_of_event(type));
}

void throw_verbs_error(const char* operation, int error) { throw RunError(describe_error(operation, error)); }

}  // namespace framewire::rdma
