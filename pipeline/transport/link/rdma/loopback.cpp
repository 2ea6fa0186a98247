#include "pipeline/transport/link/rdma/loopback.h"

#include <fmt/core.h>

#include <algorithm>

#include "pipeline/base/core/clock.h"
#include "pipeline/base/core/error.h"
#include "pipeline/transport/link/rdma/verbs_calls.h"
#include "pipeline/transport/link/rdma/verbs_error.h"

namespace framewire::rdma {
namespace {

constexpr std::chrono::seconds kDeadline(2);
constexpr unsigned kAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;

ibv_qp_attr path_of(ibv_qp* connected) {
  ibv_qp_attr path{};
  ibv_qp_init_attr unused{};
  check_returned_error(ibv_query_qp(connected, &path, IBV_QP_AV | IBV_QP_PORT | IBV_QP_PKEY_INDEX, &unused),
                       "ibv_query_qp");
  return path;
}

/// The address vector that leads from the connection's port back to that port.
ibv_ah_attr own_address(ibv_qp* connected, const ibv_qp_attr& path) {
  ibv_ah_attr address{};
  address.port_num = path.port_num;
  address.dlid = attributes_of_port(connected->context, path.port_num).lid;
  if (path.ah_attr.is_global != 0) {
    address.is_global = 1;
    // The connection's entry has the right IP address and RoCE version.
    address.grh.sgid_index = path.ah_attr.grh.sgid_index;
    address.grh.hop_limit = 1;
    check_returned_error(
        ibv_query_gid(connected->context, path.port_num, address.grh.sgid_index, &address.grh.dgid),
        "ibv_query_gid");
  }
  return address;
}

}  // namespace

Loopback::Loopback(ibv_qp* connected, std::size_t scratch_bytes)
    : largest_message_(attributes_of_port(connected->context, path_of(connected).port_num).max_msg_sz),
      scratch_(connected->pd, scratch_bytes, kAccess),
      completions_(
          check_created(ibv_create_cq(connected->context, 2, nullptr, nullptr, 0), "ibv_create_cq")) {
  ibv_qp_init_attr attributes{};
  attributes.send_cq = attributes.recv_cq = completions_.get();
  attributes.qp_type = IBV_QPT_RC;
  attributes.cap = {
      .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1, .max_inline_data = 0};
  queue_pair_.reset(check_created(ibv_create_qp(connected->pd, &attributes), "ibv_create_qp"));
  connect(connected);
}

void Loopback::connect(ibv_qp* connected) {
  const ibv_qp_attr path = path_of(connected);
  ibv_qp_attr attributes{};
  attributes.port_num = path.port_num;
  // In a partitioned fabric, index 0 may hold a key of limited membership, which cannot talk to itself.
  attributes.pkey_index = path.pkey_index;
  attributes.qp_access_flags = kAccess;
  attributes.ah_attr = own_address(connected, path);
  attributes.path_mtu = IBV_MTU_1024;
  attributes.dest_qp_num = queue_pair_->qp_num;
  attributes.max_dest_rd_atomic = attributes.max_rd_atomic = 1;
  attributes.min_rnr_timer = 12;
  attributes.timeout = 14;
  attributes.retry_cnt = attributes.rnr_retry = 3;
  const auto enter = [&](ibv_qp_state state, int fields) {
    attributes.qp_state = state;
    check_returned_error(ibv_modify_qp(queue_pair_.get(), &attributes, IBV_QP_STATE | fields),
                         "ibv_modify_qp");
  };
  enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  enter(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                         IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  enter(IBV_QPS_RTS,
        IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
}

void Loopback::write_to(const ibv_mr& region, std::uint64_t address, std::size_t bytes) {
  transfer("an RDMA WRITE to GPU memory", IBV_WR_RDMA_WRITE, scratch_.piece(0, bytes), address, region.rkey);
}

void Loopback::write_from(const ibv_mr& region, std::uint64_t address, std::size_t bytes) {
  transfer("an RDMA WRITE from GPU memory", IBV_WR_RDMA_WRITE,
           {address, static_cast<std::uint32_t>(bytes), region.lkey}, address_of(scratch()),
           scratch_.region->rkey);
}

void Loopback::read_from(const ibv_mr& region, std::uint64_t address, std::size_t bytes) {
  transfer("an RDMA READ of GPU memory", IBV_WR_RDMA_READ, scratch_.piece(0, bytes), address, region.rkey);
}

void Loopback::transfer(const char* operation, ibv_wr_opcode opcode, ibv_sge local, std::uint64_t remote,
                        std::uint32_t key) {
  for (std::uint32_t done = 0; done < local.length; done += largest_message_) {
    const ibv_sge piece{local.addr + done, std::min(local.length - done, largest_message_), local.lkey};
    transfer_piece(operation, opcode, piece, remote + done, key);
  }
}

void Loopback::transfer_piece(const char* operation, ibv_wr_opcode opcode, ibv_sge local,
                              std::uint64_t remote, std::uint32_t key) {
  ibv_send_wr request{};
  request.sg_list = &local;
  request.num_sge = 1;
  request.opcode = opcode;
  request.send_flags = IBV_SEND_SIGNALED;
  request.wr.rdma = {remote, key};
  ibv_send_wr* refused = nullptr;
  check_returned_error(ibv_post_send(queue_pair_.get(), &request, &refused), "ibv_post_send");

  const TimePoint deadline = Clock::now() + kDeadline;
  ibv_wc completion{};
  for (int count = 0; count == 0;) {
    const bool late = Clock::now() > deadline;
    count = ibv_poll_cq(completions_.get(), 1, &completion);
    if (count < 0) throw_verbs_error("ibv_poll_cq", EIO);
    if (count == 0 && late)
      throw RunError(fmt::format("{} did not complete within {} s", operation, kDeadline.count()));
  }
  if (completion.status != IBV_WC_SUCCESS) throw RunError(describe_completion(operation, completion));
}

}  // namespace framewire::rdma
