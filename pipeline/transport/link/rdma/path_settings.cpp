#include "pipeline/transport/link/rdma/path_settings.h"

#include <fmt/core.h>

#include <cmath>

#include "pipeline/base/core/log.h"
#include "pipeline/transport/link/rdma/verbs_error.h"
#include "pipeline/transport/link/socket_address.h"

namespace framewire::rdma {
namespace {

void set_ack_timeout(rdma_cm_id* id, const LinkOptions& options) {
  std::uint8_t exponent = ack_timeout_for(options.timeout);
  // Linux before 5.1 lacks the option, and keeps its own value.
  rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &exponent, sizeof exponent);
}

/// Takes the queue pair through the states that rdma_accept() would, but with our own traffic class.
int make_ready(rdma_cm_id* id, std::uint8_t tos) {
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    ibv_qp_attr attributes{};
    attributes.qp_state = state;
    int fields = 0;
    if (rdma_init_qp_attr(id, &attributes, &fields) != 0) return errno;
    std::uint8_t& traffic_class = attributes.ah_attr.grh.traffic_class;
    if (state == IBV_QPS_RTR && traffic_class != tos) {
      log::sparingly(
          fmt::format("the peer at {} sends with 'tos' {}, and this end with {}; give both the same",
                      host_of(*rdma_get_peer_addr(id)), traffic_class, tos));
    }
    traffic_class = tos;
    // Neither end reads from the other.
    attributes.max_dest_rd_atomic = attributes.max_rd_atomic = 0;
    if (const int error = ibv_modify_qp(id->qp, &attributes, fields)) return error;
  }
  return 0;
}

}  // namespace

std::uint8_t ack_timeout_for(Duration timeout) {
  // A NIC may wait twice as long as it is asked to.
  const double each_try = to_seconds(timeout) / 2 / (kRetries + 1);
  // Under 67 ms, a pause in the fabric would end the connection. Over 537 ms, a lost last packet costs too
  // much.
  return static_cast<std::uint8_t>(std::clamp(std::floor(std::log2(each_try / 4.096e-6)), 14.0, 17.0));
}

void set_path_options(rdma_cm_id* id, const LinkOptions& options) {
  set_ack_timeout(id, options);
  if (std::uint8_t tos = options.tos.value_or(0); options.tos)
    check_errno(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, sizeof tos), "setting 'tos'");
}

int accept_with_path_options(rdma_cm_id* id, rdma_conn_param parameters, const LinkOptions& options) {
  set_ack_timeout(id, options);
  if (!options.tos) return rdma_accept(id, &parameters) == 0 ? 0 : errno;
  // An accepted connection has the caller's traffic class, whatever is set on its ID, and keeps it once it is
  // ready.
  if (const int error = make_ready(id, *options.tos)) return error;
  // With an ID that has no queue pair, rdma_accept() takes the number of one that is ready.
  parameters.qp_num = id->qp->qp_num;
  ibv_qp* const queue_pair = std::exchange(id->qp, nullptr);
  const int error = rdma_accept(id, &parameters) == 0 ? 0 : errno;
  id->qp = queue_pair;
  return error;
}

}  // namespace framewire::rdma
