// The example sender, with its calls intercepted. It prints what it sends and receives, has a fixed epoch,
// identity and time, and makes the mistakes that $FAULT names.
#define _DEFAULT_SOURCE 1
#include <rdma/rdma_verbs.h>
#include <time.h>
#include <unistd.h>

static int tampered_connect(struct rdma_cm_id* id, struct rdma_conn_param* request);
static int tampered_post(struct ibv_qp* queue_pair, struct ibv_send_wr* request,
                         struct ibv_send_wr** refused);
static int traced_poll(struct ibv_cq* queue, int count, struct ibv_wc* done);
static int fixed_entropy(void* bytes, size_t count);
static int fixed_clock(clockid_t clock, struct timespec* time);

#define rdma_connect tampered_connect
#define ibv_post_send tampered_post
#define ibv_poll_cq traced_poll
#define getentropy fixed_entropy
#define clock_gettime fixed_clock
#include "examples/rdma_sender/rdma_sender.c"
#undef rdma_connect
#undef ibv_post_send
#undef ibv_poll_cq
#undef getentropy
#undef clock_gettime

static bool has_fault(const char* name) { return getenv("FAULT") && strstr(getenv("FAULT"), name); }

static void trace(const char* what, const void* bytes, size_t count) {
  if (getenv("FAULT")) return;
  printf("%s ", what);
  for (size_t i = 0; i < count; ++i) printf("%02x", ((const uint8_t*)bytes)[i]);
  printf("\n");
}

static int tampered_connect(struct rdma_cm_id* id, struct rdma_conn_param* request) {
  if (has_fault("no greeting")) request->private_data_len = 0;
  trace("greeting", request->private_data, request->private_data_len);
  const int result = rdma_connect(id, request);
  if (result == 0) trace("reply", id->event->param.conn.private_data, sizeof(struct Greeting));
  return result;
}

static void write_over_first_frame(void) {
  ++buffers->frame[0];
  struct ibv_wc done;
  if (rdma_post_write(connection, NULL, buffers->frame, 8, region, 0, credits[0].frame_address,
                      credits[0].frame_key))
    err(1, "posting a write");
  while (ibv_poll_cq(connection->send_cq, 1, &done) < 1) continue;
}

static int tampered_post(struct ibv_qp* queue_pair, struct ibv_send_wr* request,
                         struct ibv_send_wr** refused) {
  const void* bytes = (const void*)request->sg_list->addr;
  const bool is_header = bytes == &buffers->header;
  const bool is_data = !is_header && request->opcode != IBV_WR_SEND;
  if (has_fault("little-endian immediate")) request->imm_data = ntohl(request->imm_data);
  if (has_fault("no immediate") && is_header) request->opcode = IBV_WR_RDMA_WRITE;
  if (has_fault("wrong key") && is_data) request->wr.rdma.rkey ^= 1;
  if (has_fault("reserved bytes")) buffers->header.reserved[2] = 1;
  if (has_fault("short write") && is_data) request->sg_list->length /= 2;
  if (has_fault("write without a credit") && credits_used == 2 && credits_received == 2)
    write_over_first_frame();
  trace(request->opcode == IBV_WR_SEND ? "send" : "write", bytes, request->sg_list->length);
  if (request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM) trace("immediate", &request->imm_data, 4);
  return ibv_post_send(queue_pair, request, refused);
}

static int traced_poll(struct ibv_cq* queue, int count, struct ibv_wc* done) {
  const int found = ibv_poll_cq(queue, count, done);
  if (found > 0 && queue == connection->recv_cq && done->status == IBV_WC_SUCCESS)
    trace("receive", (const void*)done->wr_id, done->byte_len);
  return found;
}

static int fixed_entropy(void* bytes, size_t count) {
  for (size_t i = 0; i < count; ++i) ((uint8_t*)bytes)[i] = (count == sizeof epoch ? 0xe1 : 0xa0) + i;
  return 0;
}

static int fixed_clock(clockid_t clock, struct timespec* time) {
  if (clock != CLOCK_REALTIME) return clock_gettime(clock, time);
  *time = (struct timespec){.tv_sec = 1700000000};
  return 0;
}
