// That the model objects to what it should. Without this, its silence in other tests would prove nothing.
#include <unistd.h>

#include "pipeline/transport/link/rdma/connection.h"
#include "pipeline/transport/link/rdma/host_region.h"
#include "pipeline/transport/link/socket_address.h"
#include "tests/model/model_fixture.h"

namespace framewire::model {
namespace {

using rdma::address_of;

constexpr unsigned kEveryAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;

/// A small queue pair that is connected to itself, and a buffer for it.
struct Bench {
  explicit Bench(int cq_entries = 8) {
    rdma_cm_id* created = nullptr;
    rdma_create_id(channel.get(), &created, nullptr, RDMA_PS_TCP);
    id.reset(created);
    rdma_resolve_addr(created, nullptr, resolve(Address::parse("rdma://127.0.0.1:1")).front().get(), 0);
    domain.reset(ibv_alloc_pd(id->verbs));
    host.emplace(domain.get(), 4 * kKiB, kEveryAccess);
    cq.reset(ibv_create_cq(id->verbs, cq_entries, nullptr, nullptr, 0));
    ibv_qp_init_attr wanted{
        .send_cq = cq.get(), .recv_cq = cq.get(), .cap = {2, 2, 1, 1, 64}, .qp_type = IBV_QPT_RC};
    qp.reset(ibv_create_qp(domain.get(), &wanted));

    ibv_qp_attr attributes{.dest_qp_num = qp->qp_num, .qp_access_flags = kEveryAccess, .max_rd_atomic = 1};
    attributes.ah_attr = {.grh = {.sgid_index = 3, .hop_limit = 1}, .is_global = 1, .port_num = 1};
    ibv_query_gid(id->verbs, 1, 3, &attributes.ah_attr.grh.dgid);
    const auto enter = [&](ibv_qp_state state, int fields) {
      attributes.qp_state = state;
      EXPECT_EQ(ibv_modify_qp(qp.get(), &attributes, IBV_QP_STATE | fields), 0);
    };
    enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    enter(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    enter(IBV_QPS_RTS,
          IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
  }

  /// The remote side is the second half of `host`, under `key` if given.
  int post(ibv_wr_opcode opcode, ibv_sge local, unsigned flags = IBV_SEND_SIGNALED,
           std::uint32_t key = 0) const {
    ibv_send_wr request{.sg_list = &local, .num_sge = 1, .opcode = opcode, .send_flags = flags};
    request.wr.rdma = {address_of(host->buffer.data() + 2 * kKiB), key != 0 ? key : host->region->rkey};
    ibv_send_wr* refused = nullptr;
    return ibv_post_send(qp.get(), &request, &refused);
  }

  ibv_wc_status await_status() const {
    ibv_wc completion{};
    while (ibv_poll_cq(cq.get(), 1, &completion) == 0) continue;
    return completion.status;
  }

  rdma::EventChannel channel = rdma::open_event_channel();
  rdma::CmId id;
  rdma::ProtectionDomain domain;
  std::optional<rdma::HostRegion> host;
  rdma::CompletionQueue cq;
  rdma::QueuePair qp;
};

class ModelRules : public ModelTest {
 protected:
  testing::AssertionResult objected_to(const char* words) {
    const auto rules = nic.take_broken_rules();
    if (rules.size() != 1) return testing::AssertionFailure() << testing::PrintToString(rules);
    return mentions(rules.front(), {words});
  }
};

TEST_F(ModelRules, OnlyPollingFreesSendSlots) {
  const Bench bench;
  const ibv_sge piece = bench.host->piece(0, 8);
  EXPECT_EQ(bench.post(IBV_WR_RDMA_WRITE, piece, 0), 0);
  EXPECT_EQ(bench.post(IBV_WR_RDMA_READ, bench.host->piece(8, 8)), 0);
  while (nic.counters().rdma_reads == 0) std::this_thread::yield();
  EXPECT_EQ(bench.post(IBV_WR_RDMA_WRITE, piece), ENOMEM);
  EXPECT_TRUE(objected_to("send queue overflowed"));
  EXPECT_EQ(bench.await_status(), IBV_WC_SUCCESS);
  EXPECT_EQ(bench.post(IBV_WR_RDMA_WRITE, piece) + bench.post(IBV_WR_RDMA_WRITE, piece), 0);
}

TEST_F(ModelRules, OverrunRuinsTheQueueAndItsEventNeedsAcknowledging) {
  Bench bench(1);
  for (int i = 0; i < 2; ++i) bench.post(IBV_WR_RDMA_READ, bench.host->piece(0, 8));
  while (nic.counters().rdma_reads < 2) std::this_thread::yield();
  ibv_wc completion{};
  EXPECT_LT(ibv_poll_cq(bench.cq.get(), 1, &completion), 0);
  EXPECT_TRUE(objected_to("overrun"));
  ibv_async_event event{};
  ASSERT_EQ(ibv_get_async_event(bench.id->verbs, &event), 0);
  EXPECT_EQ(event.event_type, IBV_EVENT_CQ_ERR);
  bench.qp.reset();
  bench.cq.reset();
  EXPECT_TRUE(objected_to("unacknowledged"));
}

TEST_F(ModelRules, KeysAreCheckedForRangeKindAndDomain) {
  const Bench beyond;
  beyond.post(IBV_WR_RDMA_WRITE, beyond.host->piece(beyond.host->buffer.size() - 4, 8));
  EXPECT_EQ(beyond.await_status(), IBV_WC_LOC_PROT_ERR);
  EXPECT_TRUE(objected_to("lkey"));

  const Bench mixed_up;
  mixed_up.post(IBV_WR_RDMA_WRITE, mixed_up.host->piece(0, 8), 0, mixed_up.host->region->lkey);
  EXPECT_EQ(mixed_up.await_status(), IBV_WC_REM_ACCESS_ERR);
  EXPECT_TRUE(objected_to("rkey"));

  const Bench foreign;
  foreign.post(IBV_WR_RDMA_WRITE, beyond.host->piece(0, 8));
  EXPECT_EQ(foreign.await_status(), IBV_WC_LOC_PROT_ERR);
  EXPECT_TRUE(objected_to("domain"));
}

TEST_F(ModelRules, RemoteWriteNeedsLocalWrite) {
  const Bench bench;
  EXPECT_THROW(rdma::HostRegion(bench.domain.get(), kKiB, IBV_ACCESS_REMOTE_WRITE), RunError);
  EXPECT_TRUE(objected_to("without LOCAL_WRITE"));
}

TEST_F(ModelRules, MessagesNeedAReceiveAndMustFitThePort) {
  const Bench unready;
  unready.post(IBV_WR_SEND, unready.host->piece(0, 8));
  EXPECT_EQ(unready.await_status(), IBV_WC_RNR_RETRY_EXC_ERR);
  EXPECT_TRUE(objected_to("before its receive"));

  nic.set({.largest_message = 7});
  const Bench narrow;
  narrow.post(IBV_WR_RDMA_WRITE, narrow.host->piece(0, 8));
  EXPECT_EQ(narrow.await_status(), IBV_WC_LOC_LEN_ERR);
  EXPECT_TRUE(objected_to("max_msg_sz"));
}

TEST_F(ModelRules, EarlyReuseOfASourceShows) {
  const Bench bench;
  bench.post(IBV_WR_RDMA_WRITE, bench.host->piece(0, 8));
  while (nic.counters().longest_message == 0) std::this_thread::yield();
  *bench.host->buffer.data() = std::byte{1};
  EXPECT_EQ(bench.await_status(), IBV_WC_SUCCESS);
  EXPECT_TRUE(objected_to("reused"));
}

TEST_F(ModelRules, GpuMemoryIsKeptFromTheCpu) {
  Gpu& gpu = *fake_gpu();
  const Buffer memory = gpu.allocate(kMiB, Memory::gpu, false);
  // The kernel reports as an error what would be a segmentation fault here.
  const UniqueFd event = make_event_fd();
  EXPECT_EQ(::write(event.get(), memory.data(), 8), -1);
  EXPECT_EQ(errno, EFAULT);

  const Bench bench;
  const DmaBuf exported = gpu.export_dmabuf(memory);
  const auto register_at = [&](std::uint64_t iova) {
    return rdma::MemoryRegion(
        ibv_reg_dmabuf_mr(bench.domain.get(), 0, kKiB, iova, exported.fd.get(), kEveryAccess));
  };
  EXPECT_EQ(register_at(address_of(memory.data()) + 8), nullptr);
  EXPECT_TRUE(objected_to("offset and iova"));
  const rdma::MemoryRegion region = register_at(address_of(memory.data()));
  EXPECT_TRUE(objected_to("SYNC_MEMOPS"));

  const ibv_sge tiny{address_of(memory.data()), 16, region->lkey};
  EXPECT_NE(bench.post(IBV_WR_RDMA_WRITE, tiny, IBV_SEND_INLINE), 0);
  EXPECT_TRUE(objected_to("inline"));
  bench.post(IBV_WR_RDMA_READ, tiny);
  bench.await_status();
  EXPECT_TRUE(objected_to("scatter-to-CQE"));
}

TEST_F(ModelRules, ObjectsGoInOrderAndAreCounted) {
  const Bench bench;
  EXPECT_EQ(ibv_dealloc_pd(bench.domain.get()), EBUSY);
  EXPECT_TRUE(objected_to("protection domain"));
  EXPECT_EQ(ibv_destroy_cq(bench.cq.get()), EBUSY);
  EXPECT_TRUE(objected_to("completion queue"));
  EXPECT_EQ(nic.live_objects().size(), 6);
}

TEST_F(ModelRules, ConnectionManagerLimitsDataAndNeedsAcknowledgements) {
  Bench bench;
  const std::array<std::byte, 149> data{};
  EXPECT_NE(rdma_reject(bench.id.get(), data.data(), data.size()), 0);
  EXPECT_TRUE(objected_to("private data"));
  rdma_cm_event* event = nullptr;
  ASSERT_EQ(rdma_get_cm_event(bench.channel.get(), &event), 0);
  bench.id.reset();
  EXPECT_TRUE(objected_to("unacknowledged"));
  rdma_ack_cm_event(event);
}

}  // namespace
}  // namespace framewire::model
