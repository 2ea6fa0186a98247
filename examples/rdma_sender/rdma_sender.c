// Sends a file of u16 frames to a `receive` step by RDMA, as docs/protocol.md says and with none of
// framewire's code. It has one request under way at a time; to fill a fast link, keep several posted.
//
//   cc -o rdma_sender rdma_sender.c -libverbs -lrdmacm
//   ./rdma_sender HOST PORT FILE ROWS COLUMNS [header-last]
#define _DEFAULT_SOURCE 1
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the structs go on the wire as they are");

enum { HELLO = 1, ACCEPT, REFUSE, CREDITS, ACK, GAP, HEARTBEAT, STOP, END, TOTALS, ABORT };
enum { STATUS_OK, STATUS_INTERRUPTED, STATUS_FAILED };
enum { SEND_BYTES = 512, MAX_BODY = 16384, MAX_SLOTS = 1024 };
enum { RECEIVES = 64, PIECE_BYTES = 256 * 1024, TIMEOUT_MS = 5000, FIRST_ID = 1 };

#pragma pack(push, 1)
struct Greeting {
  char magic[4];
  uint16_t version;
  uint8_t role, has_token, unused[16];
};
struct Message {
  uint32_t type, length;
  uint64_t epoch;
};
struct Hello {
  char magic[4];
  uint16_t oldest_version, newest_version;
  uint8_t identity[16];
  uint64_t first_id, expected_frames;
  uint32_t features, timeout_ms, window;
  uint8_t element_type, axes;
  uint16_t checksum_kind;
  uint32_t shape[4];
  uint16_t band, bands;
  uint32_t first_row;
  uint16_t name_length;
  char name[3];
  uint16_t metadata_count, attribute_count;
};
struct Credit {
  uint64_t number, frame_id;
  uint32_t slot, offset, length, reserved;
  uint64_t frame_address, header_address;
  uint32_t frame_key, header_key;
};
struct Header {
  uint64_t epoch, credit, id;
  int64_t time_ns;
  uint64_t checksum;
  uint32_t length, missing_bands, last_write_bytes, reserved[3];
};
struct End {
  uint64_t credits_used, offered, dropped, resent;
  uint8_t status;
  uint16_t reason_length;
};
#pragma pack(pop)

/// All that the NIC reads or writes, in one registered block.
static struct Buffers {
  uint8_t receives[RECEIVES][SEND_BYTES], message[SEND_BYTES];
  struct Header header;
  uint8_t frame[];
}* buffers;
static struct ibv_mr* region;
static struct rdma_cm_id* connection;
static uint64_t epoch;

static uint8_t inbox[sizeof(struct Message) + MAX_BODY + SEND_BYTES];
static size_t inbox_bytes;
static struct Credit credits[MAX_SLOTS];
static uint64_t credits_received, credits_used, completed;
static bool stop_asked, has_totals;
static int64_t heard_at_ms, heartbeat_at_ms, heartbeat_interval_ms = TIMEOUT_MS / 5;

static int64_t now_ns(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static int64_t now_ms(void) { return now_ns(CLOCK_MONOTONIC) / 1000000; }

static void post_receive(uint8_t* buffer) {
  if (rdma_post_recv(connection, buffer, buffer, SEND_BYTES, region)) err(1, "posting a receive");
}

/// Prints the receiver's reason, which is the rest of its message.
static _Noreturn void give_up(const char* what, uint8_t* text, const uint8_t* end) {
  for (uint8_t* at = text; at < end; ++at) *at = *at < ' ' ? '?' : *at;
  errx(1, "the receiver %s: %.*s", what, text < end ? (int)(end - text) : 0, (char*)text);
}

static void take_credits(const uint8_t* body, uint32_t length) {
  uint64_t count = 0;
  memcpy(&count, body, sizeof count);
  if (length < 8 || count > (length - 8) / sizeof(struct Credit)) errx(1, "a credits message is too short");
  for (size_t i = 0; i < count; ++i)
    memcpy(&credits[credits_received++ % MAX_SLOTS], body + 8 + i * sizeof *credits, sizeof *credits);
}

static void take_message(struct Message message, uint8_t* body) {
  if (message.type == REFUSE) give_up("refused", body + 4, body + message.length);
  if (message.type == ABORT) give_up("gave up", body + 2, body + message.length);
  if (message.epoch != epoch) errx(1, "a message has another epoch");
  if (message.type == ACCEPT) {
    uint32_t timeout_ms = 0;
    memcpy(&timeout_ms, body + 8, sizeof timeout_ms);
    heartbeat_interval_ms = timeout_ms / 5;
    heartbeat_at_ms = 0;
  } else if (message.type == CREDITS) {
    take_credits(body, message.length);
  } else if (message.type == STOP) {
    stop_asked = true;
  } else if (message.type == TOTALS) {
    memcpy(&completed, body, sizeof completed);
    has_totals = true;
  }  // Acknowledgements matter only to a sender that keeps copies.
}

/// Messages are a stream of bytes: one SEND may hold several, or a part of one.
static void take_bytes(const uint8_t* bytes, size_t count) {
  memcpy(inbox + inbox_bytes, bytes, count);
  inbox_bytes += count;
  for (struct Message message; inbox_bytes >= sizeof message;) {
    memcpy(&message, inbox, sizeof message);
    if (message.length > MAX_BODY) errx(1, "a message is too long");
    const size_t whole = sizeof message + message.length;
    if (inbox_bytes < whole) break;
    take_message(message, inbox + sizeof message);
    inbox_bytes -= whole;
    memmove(inbox, inbox + whole, inbox_bytes);
  }
}

/// Takes all that the receiver has said.
static void read_messages(void) {
  for (struct ibv_wc done; !has_totals && ibv_poll_cq(connection->recv_cq, 1, &done) > 0;) {
    // A failure flushes every receive. Its cause is in the request's completion, which post() reports.
    if (done.status == IBV_WC_WR_FLUSH_ERR) continue;
    if (done.status != IBV_WC_SUCCESS) errx(1, "lost the receiver: %s", ibv_wc_status_str(done.status));
    uint8_t* buffer = (uint8_t*)buffers + (done.wr_id - (uintptr_t)buffers);
    take_bytes(buffer, done.byte_len);
    post_receive(buffer);
    heard_at_ms = now_ms();
  }
  if (now_ms() - heard_at_ms > TIMEOUT_MS) errx(1, "the receiver has been silent for %d ms", TIMEOUT_MS);
}

/// Posts one request, and waits until its buffer is free again.
static void post(struct ibv_send_wr request, const void* bytes, uint32_t length) {
  struct ibv_sge local = {(uintptr_t)bytes, length, region->lkey};
  struct ibv_send_wr* refused = NULL;
  request.sg_list = &local;
  request.num_sge = 1;
  errno = ibv_post_send(connection->qp, &request, &refused);
  if (errno) err(1, "posting a request");
  struct ibv_wc done;
  while (ibv_poll_cq(connection->send_cq, 1, &done) < 1) read_messages();
  read_messages();  // If the request failed, an abort may say why.
  if (done.status != IBV_WC_SUCCESS && !has_totals)
    errx(1, "a request failed: %s", ibv_wc_status_str(done.status));
}

static void send_message(uint32_t type, const void* body, uint32_t length) {
  const struct Message message = {type, length, epoch};
  memcpy(buffers->message, &message, sizeof message);
  memcpy(buffers->message + sizeof message, body, length);
  post((struct ibv_send_wr){.opcode = IBV_WR_SEND}, buffers->message, sizeof message + length);
}

static void beat_if_due(void) {
  if (now_ms() < heartbeat_at_ms || has_totals) return;
  heartbeat_at_ms = now_ms() + heartbeat_interval_ms;
  send_message(HEARTBEAT, &credits_used, sizeof credits_used);
}

/// One turn of every wait.
static void idle(void) {
  usleep(100);
  read_messages();
  beat_if_due();
}

/// The last write of a frame carries the immediate.
static void write_to(uint64_t address, uint32_t key, const void* bytes, uint32_t length, bool is_last) {
  beat_if_due();
  post((struct ibv_send_wr){.opcode = is_last ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE,
                            .imm_data = htonl((uint32_t)buffers->header.id),
                            .wr.rdma = {address, key}},
       bytes, length);
}

/// In pieces, since a heartbeat cannot pass a write.
static void send_frame(uint64_t id, uint32_t length, bool header_last) {
  const struct Credit credit = credits[credits_used % MAX_SLOTS];
  struct Header* header = &buffers->header;
  *header = (struct Header){.epoch = epoch, .credit = credit.number, .id = id, .length = length};
  header->time_ns = now_ns(CLOCK_REALTIME);
  header->last_write_bytes = header_last ? sizeof *header : (length - 1) % PIECE_BYTES + 1;
  if (!header_last) write_to(credit.header_address, credit.header_key, header, sizeof *header, false);
  for (uint32_t at = 0; at < length; at += PIECE_BYTES) {
    const uint32_t piece = length - at < PIECE_BYTES ? length - at : PIECE_BYTES;
    write_to(credit.frame_address + at, credit.frame_key, buffers->frame + at, piece,
             !header_last && at + piece == length);
  }
  if (header_last) write_to(credit.header_address, credit.header_key, header, sizeof *header, true);
  ++credits_used;
}

static void connect_to(const char* host, const char* port, uint32_t frame_bytes) {
  const struct rdma_addrinfo hints = {.ai_port_space = RDMA_PS_TCP};
  struct rdma_addrinfo* address = NULL;
  if (rdma_getaddrinfo(host, port, &hints, &address)) errx(1, "cannot resolve %s, port %s", host, port);
  struct ibv_qp_init_attr queues = {.cap = {1, RECEIVES, 1, 1, 0}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1};
  if (rdma_create_ep(&connection, address, NULL, &queues)) err(1, "no RDMA route to %s", host);
  rdma_freeaddrinfo(address);

  buffers = calloc(1, sizeof *buffers + frame_bytes);
  region = buffers ? rdma_reg_msgs(connection, buffers, sizeof *buffers + frame_bytes) : NULL;
  if (!region) err(1, "registering memory (see 'ulimit -l')");
  for (int i = 0; i < RECEIVES; ++i) post_receive(buffers->receives[i]);

  uint8_t ack_timeout = 16;  // 4.096 us x 2^16 for each of 7 tries
  rdma_set_option(connection, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &ack_timeout, sizeof ack_timeout);
  const struct Greeting greeting = {.magic = {'F', 'W', 'L', 'K'}, .version = 1, .role = 1};
  struct rdma_conn_param request = {
      .private_data = &greeting, .private_data_len = sizeof greeting, .retry_count = 6, .rnr_retry_count = 7};
  if (rdma_connect(connection, &request)) err(1, "connecting to %s, port %s", host, port);
  // Should our receives run out, the receiver then tries again after 0.64 ms, and not 655 ms.
  ibv_modify_qp(connection->qp, &(struct ibv_qp_attr){.min_rnr_timer = 12}, IBV_QP_MIN_RNR_TIMER);
  heard_at_ms = now_ms();
}

static void say_hello(uint32_t rows, uint32_t columns) {
  struct Hello hello = {.magic = {'F', 'W', 'I', 'R'},
                        .oldest_version = 1,
                        .newest_version = 1,
                        .first_id = FIRST_ID,
                        .expected_frames = UINT64_MAX,
                        .timeout_ms = TIMEOUT_MS,
                        .element_type = 3,
                        .axes = 2,
                        .shape = {rows, columns},
                        .bands = 1,
                        .name_length = sizeof hello.name,
                        .name = {'c', 'a', 'm'}};
  if (getentropy(hello.identity, sizeof hello.identity) || getentropy(&epoch, sizeof epoch))
    err(1, "getentropy");
  epoch |= 1;
  heartbeat_at_ms = now_ms() + heartbeat_interval_ms;
  send_message(HELLO, &hello, sizeof hello);
}

int main(int argc, char** argv) {
  const bool header_last = argc == 7 && strcmp(argv[6], "header-last") == 0;
  if (argc != 6 && !header_last) errx(2, "the arguments are HOST PORT FILE ROWS COLUMNS [header-last]");
  const uint64_t rows = strtoull(argv[4], NULL, 10);
  const uint64_t columns = strtoull(argv[5], NULL, 10);
  if (rows == 0 || columns == 0 || columns > (1U << 29) / rows) errx(2, "a frame has 2 bytes to 1 GiB");
  const uint32_t frame_bytes = (uint32_t)(rows * columns * sizeof(uint16_t));
  FILE* file = fopen(argv[3], "rb");
  if (!file) err(2, "%s", argv[3]);

  connect_to(argv[1], argv[2], frame_bytes);
  say_hello((uint32_t)rows, (uint32_t)columns);
  // A file can wait for a credit. A sensor that cannot would drop the frame, and send a gap.
  size_t rest = 0;
  while ((rest = fread(buffers->frame, 1, frame_bytes, file)) == frame_bytes) {
    while (credits_used == credits_received && !stop_asked) idle();
    if (stop_asked) break;
    send_frame(FIRST_ID + credits_used, frame_bytes, header_last);
  }
  struct End end = {.credits_used = credits_used, .offered = credits_used, .status = STATUS_OK};
  if (rest == frame_bytes) {
    end.status = STATUS_INTERRUPTED;
    warnx("the receiver asked for a stop before the end of %s", argv[3]);
  } else if (rest != 0 || ferror(file)) {
    end.status = STATUS_FAILED;
    warnx("%s cannot be read, or ends within a frame", argv[3]);
  }
  while (credits_received == 0 && !stop_asked) idle();  // The end may not come before the accept.
  send_message(END, &end, sizeof end);
  while (!has_totals) idle();
  rdma_disconnect(connection);
  (void)fclose(file);
  printf("sent %ju frames, and the receiver completed %ju\n", (uintmax_t)credits_used, (uintmax_t)completed);
  return completed == credits_used && end.status == STATUS_OK ? 0 : 1;
}
