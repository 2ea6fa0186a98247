#include "pipeline/transport/link/rdma/bare_queue_pair.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <optional>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/text.h"
#include "pipeline/transport/link/rdma/verbs_calls.h"
#include "pipeline/transport/link/rdma/verbs_error.h"

namespace framewire::rdma {
namespace {

constexpr std::uint32_t kHalfSmallestMtu = 128;
constexpr std::uint8_t kBareHopLimit = 64;
constexpr std::uint8_t kRnrTimer80Microseconds = 6;

std::optional<ibv_gid_entry> find_gid(ibv_context* context, const ibv_gid& gid) {
  ibv_device_attr device{};
  check_returned_error(ibv_query_device(context, &device), "ibv_query_device");
  for (std::uint32_t port = 1; port <= device.phys_port_cnt; ++port) {
    const auto entries = static_cast<std::uint32_t>(attributes_of_port(context, port).gid_tbl_len);
    for (std::uint32_t index = 0; index < entries; ++index) {
      ibv_gid_entry entry{};
      if (ibv_query_gid_ex(context, port, index, &entry, 0) == 0 && entry.gid_type == IBV_GID_TYPE_ROCE_V2 &&
          std::ranges::equal(entry.gid.raw, gid.raw))
        return entry;
    }
  }
  return std::nullopt;
}

}  // namespace

ibv_gid gid_of(const std::string& address) {
  ibv_gid gid{};
  const std::string as_ipv6 = address.find(':') == std::string::npos ? "::ffff:" + address : address;
  if (::inet_pton(AF_INET6, as_ipv6.c_str(), gid.raw) != 1)
    throw InputError(
        fmt::format("'{}' is no IP address; give one such as 192.168.0.2, with no port", printable(address)));
  return gid;
}

BareQueuePair::BareQueuePair(const std::string& address, bool reliable, std::size_t receives) {
  open_port(address);
  ibv_device_attr device{};
  check_returned_error(ibv_query_device(context_.get(), &device), "ibv_query_device");
  const int depth = std::min({static_cast<int>(receives), device.max_qp_wr, device.max_cqe - 1});
  depth_ = static_cast<std::uint32_t>(depth);
  domain_.reset(check_created(ibv_alloc_pd(context_.get()), "ibv_alloc_pd"));
  channel_.reset(check_created(ibv_create_comp_channel(context_.get()), "ibv_create_comp_channel"));
  make_nonblocking(channel_->fd);
  make_nonblocking(context_->async_fd);
  completions_.reset(
      check_created(ibv_create_cq(context_.get(), depth + 1, nullptr, channel_.get(), 0), "ibv_create_cq"));

  ibv_qp_init_attr wanted{};
  wanted.send_cq = wanted.recv_cq = completions_.get();
  wanted.qp_type = reliable ? IBV_QPT_RC : IBV_QPT_UC;
  wanted.cap = {1, depth_, 1, 1, 0};
  queue_pair_.reset(check_created(ibv_create_qp(domain_.get(), &wanted), "ibv_create_qp"));
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_INIT;
  attributes.port_num = static_cast<std::uint8_t>(source_.port_num);
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
  // RoCE has one partition, at index 0.
  check_returned_error(
      ibv_modify_qp(get(), &attributes, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
      "ibv_modify_qp");
}

void BareQueuePair::open_port(const std::string& address) {
  protect_against_fork();
  int count = 0;
  const Handle<ibv_device*, ibv_free_device_list> devices(ibv_get_device_list(&count));
  if (!devices || count == 0)
    throw RunError("this host has no RDMA device; 'framewire doctor' says what is missing");
  std::string unopened;
  for (ibv_device* device : std::span(devices.get(), static_cast<std::size_t>(count))) {
    context_.reset(ibv_open_device(device));
    if (!context_) {
      const std::string why = errno_text(errno);
      unopened += fmt::format("; {} cannot be opened: {}", ibv_get_device_name(device), why);
    } else if (const auto found = find_gid(context_.get(), gid_of(address))) {
      source_ = *found;
      return;
    }
  }
  throw RunError(
      fmt::format("no RoCE v2 port has the address {}; give that of an RDMA device's interface, which "
                  "'rdma link' and 'ip address' show{}",
                  address, unopened));
}

bool BareQueuePair::connect(const Peer& peer) {
  const std::uint32_t port_mtu = kHalfSmallestMtu
                                 << attributes_of_port(context_.get(), source_.port_num).active_mtu;
  mtu_ = peer.mtu > 0 ? peer.mtu : port_mtu;
  if (mtu_ > port_mtu) {
    throw RunError(fmt::format(
        "the sender's MTU is {}, and the port's {}; raise the interface's to {} or more, or lower 'mtu'",
        mtu_, port_mtu, mtu_ + 104));
  }
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_RTR;
  attributes.path_mtu = static_cast<ibv_mtu>(std::countr_zero(mtu_ / kHalfSmallestMtu));
  attributes.dest_qp_num = peer.qp_number;
  attributes.rq_psn = peer.psn;
  attributes.min_rnr_timer = kRnrTimer80Microseconds;
  attributes.ah_attr.port_num = static_cast<std::uint8_t>(source_.port_num);
  attributes.ah_attr.is_global = 1;
  attributes.ah_attr.grh.dgid = gid_of(peer.address);
  attributes.ah_attr.grh.sgid_index = static_cast<std::uint8_t>(source_.gid_index);
  attributes.ah_attr.grh.hop_limit = kBareHopLimit;
  int fields = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
  if (get()->qp_type == IBV_QPT_RC) fields |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  const int error = ibv_modify_qp(get(), &attributes, fields);
  if (error == ETIMEDOUT || error == EHOSTUNREACH || error == ENETUNREACH) return false;
  check_returned_error(error, "ibv_modify_qp");
  return true;
}

void BareQueuePair::post_receive(ibv_sge buffer) {
  ibv_recv_wr request{};
  request.sg_list = &buffer;
  request.num_sge = buffer.length > 0 ? 1 : 0;
  ibv_recv_wr* refused = nullptr;
  check_returned_error(ibv_post_recv(queue_pair_.get(), &request, &refused), "ibv_post_recv");
}

std::span<ibv_wc> BareQueuePair::poll(std::span<ibv_wc> completions) {
  const int count = ibv_poll_cq(completions_.get(), static_cast<int>(completions.size()), completions.data());
  if (count < 0) throw_verbs_error("ibv_poll_cq", EIO);
  return completions.first(static_cast<std::size_t>(count));
}

int BareQueuePair::prepare_to_sleep() {
  ibv_cq* queue = nullptr;
  void* owner = nullptr;
  if (armed_ && ibv_get_cq_event(channel_.get(), &queue, &owner) != 0) return channel_->fd;
  if (armed_) ibv_ack_cq_events(queue, 1);
  // A completion that came before the request raises no event.
  check_returned_error(ibv_req_notify_cq(completions_.get(), 0), "ibv_req_notify_cq");
  armed_ = true;
  return -1;
}

std::string BareQueuePair::fault() {
  std::string fault;
  for (ibv_async_event event{}; ibv_get_async_event(context_.get(), &event) == 0;
       ibv_ack_async_event(&event)) {
    const ibv_event_type type = event.event_type;
    if (type == IBV_EVENT_QP_FATAL || type == IBV_EVENT_QP_REQ_ERR || type == IBV_EVENT_QP_ACCESS_ERR ||
        type == IBV_EVENT_CQ_ERR || type == IBV_EVENT_DEVICE_FATAL)
      fault = ibv_event_type_str(type);
  }
  return fault;
}

}  // namespace framewire::rdma
