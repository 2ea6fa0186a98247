// Sends frames as firmware does: by plain verbs, with no connection manager, messages or credits.
//
//   bare_sender address=IP peer=IP transport=uc|rc mode=write|send layout=count|holoscan|bare
//               frames=FILE frame_bytes=N message_bytes=N
//
// It prints its queue pair's number, and reads "QPN RKEY BASE STRIDE SLOTS". Each further line is
// "FRAME [MESSAGE]...": it sends that frame of the file, leaves those messages out, and prints a line.
#include <arpa/inet.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <fstream>
#include <iostream>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <sstream>
#include <thread>
#include <vector>

namespace {

using Keys = std::map<std::string, std::string>;

constexpr std::size_t kMetadataBytes = 128;
constexpr unsigned kQueueDepth = 1024;

void require(bool condition, const char* what) {
  if (!condition) throw std::runtime_error(std::string(what) + " failed");
}

ibv_gid gid_for(const std::string& address) {
  ibv_gid gid{};
  require(inet_pton(AF_INET6, ("::ffff:" + address).c_str(), gid.raw) == 1, "reading an address");
  return gid;
}

std::uint32_t jamcrc_of(std::span<const std::uint8_t> bytes) {
  std::uint32_t crc = ~0U;
  for (const std::uint8_t byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0xedb88320U;
  }
  return crc;
}

void put_big_endian(std::uint8_t* at, std::size_t bytes, std::uint64_t value) {
  for (; bytes > 0; value >>= 8) at[--bytes] = static_cast<std::uint8_t>(value);
}

/// Its verbs objects go with the process.
class BareSender {
 public:
  explicit BareSender(const Keys& keys)
      : keys_(keys),
        frame_bytes_(std::stoul(keys.at("frame_bytes"))),
        message_bytes_(std::stoul(keys.at("message_bytes"))),
        metadata_at_((frame_bytes_ + kMetadataBytes - 1) / kMetadataBytes * kMetadataBytes),
        buffer_(metadata_at_ + kMetadataBytes),
        file_(keys.at("frames"), std::ios::binary) {
    open_port();
    ibv_pd* domain = ibv_alloc_pd(context_);
    completions_ = ibv_create_cq(context_, kQueueDepth, nullptr, nullptr, 0);
    require(domain != nullptr && completions_ != nullptr, "making a domain and a queue");
    region_ = ibv_reg_mr(domain, buffer_.data(), buffer_.size(), 0);
    ibv_qp_init_attr wanted{};
    wanted.send_cq = wanted.recv_cq = completions_;
    wanted.qp_type = is("transport", "rc") ? IBV_QPT_RC : IBV_QPT_UC;
    wanted.cap = {kQueueDepth, 1, 1, 1, 0};
    wanted.sq_sig_all = 1;
    qp_ = ibv_create_qp(domain, &wanted);
    require(region_ != nullptr && qp_ != nullptr, "making a region and a queue pair");
    std::cout << qp_->qp_num << '\n' << std::flush;
  }

  void connect(std::istream&& target) {
    ibv_qp_attr wanted{};
    target >> wanted.dest_qp_num >> rkey_ >> base_ >> stride_ >> slots_;
    require(!target.fail(), "reading the target");
    wanted.port_num = wanted.ah_attr.port_num = wanted.ah_attr.is_global = 1;
    wanted.ah_attr.grh = {gid_for(keys_.at("peer")), 0, gid_index_, 64, 0};
    wanted.path_mtu = IBV_MTU_1024;
    wanted.timeout = 16;
    wanted.retry_cnt = wanted.rnr_retry = 7;
    const auto enter = [&](ibv_qp_state state, int fields, int reliable_fields) {
      wanted.qp_state = state;
      require(ibv_modify_qp(qp_, &wanted,
                            IBV_QP_STATE | fields | (is("transport", "rc") ? reliable_fields : 0)) == 0,
              "ibv_modify_qp");
    };
    enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS, 0);
    enter(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    enter(IBV_QPS_RTS, IBV_QP_SQ_PSN,
          IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
  }

  void send_frame(std::uint32_t frame, const std::set<std::size_t>& left_out) {
    file_.seekg(static_cast<std::streamoff>(frame * frame_bytes_));
    file_.read(reinterpret_cast<char*>(buffer_.data()), static_cast<std::streamsize>(frame_bytes_));
    require(file_.good(), "reading a frame");
    const std::uint32_t slot = frame % slots_;
    std::size_t message = 0;
    const auto send = [&](std::size_t offset, std::size_t bytes, std::optional<std::uint32_t> immediate) {
      if (!left_out.contains(message++)) post(offset, bytes, base_ + slot * stride_ + offset, immediate);
    };
    for (std::size_t offset = 0; offset < frame_bytes_; offset += message_bytes_) {
      const bool has_count =
          is("layout", "count") && (is("mode", "send") || offset + message_bytes_ >= frame_bytes_);
      send(offset, std::min(message_bytes_, frame_bytes_ - offset),
           has_count ? std::optional(frame) : std::nullopt);
    }
    if (is("layout", "holoscan")) {
      write_metadata(frame);
      send(metadata_at_, kMetadataBytes, slot | packets_ << 12);
    }
    while (outstanding_ > 0) await_completion();
  }

 private:
  bool is(const char* key, const char* value) const { return keys_.at(key) == value; }

  void open_port() {
    const ibv_gid own = gid_for(keys_.at("address"));
    for (ibv_device** device = ibv_get_device_list(nullptr); device != nullptr && *device != nullptr;
         ++device) {
      context_ = ibv_open_device(*device);
      for (gid_index_ = 0; context_ != nullptr && gid_index_ < 255; ++gid_index_) {
        ibv_gid_entry entry{};
        if (ibv_query_gid_ex(context_, 1, gid_index_, &entry, 0) == 0 &&
            entry.gid_type == IBV_GID_TYPE_ROCE_V2 && std::ranges::equal(entry.gid.raw, own.raw))
          return;
      }
    }
    require(false, "finding the address's port");
  }

  /// The 16-bit count begins near its end, so that it wraps.
  void write_metadata(std::uint32_t frame) {
    std::uint8_t* metadata = buffer_.data() + metadata_at_;
    put_big_endian(metadata + 4, 4, packets_);
    put_big_endian(metadata + 8, 4, jamcrc_of({buffer_.data(), frame_bytes_}));
    put_big_endian(metadata + 12, 8, 1'700'000'000 + frame);
    put_big_endian(metadata + 20, 4, 5);
    put_big_endian(metadata + 24, 8, frame_bytes_);
    put_big_endian(metadata + 34, 2, 65500 + frame);
  }

  void post(std::size_t offset, std::size_t bytes, std::uint64_t address,
            std::optional<std::uint32_t> immediate) {
    if (outstanding_ == kQueueDepth) await_completion();
    ibv_sge piece{reinterpret_cast<std::uintptr_t>(buffer_.data() + offset),
                  static_cast<std::uint32_t>(bytes), region_->lkey};
    ibv_send_wr request{};
    request.sg_list = &piece;
    request.num_sge = 1;
    request.opcode = immediate ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE;
    if (is("mode", "send")) request.opcode = immediate ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND;
    request.imm_data = htonl(immediate.value_or(0));
    request.wr.rdma = {address, rkey_};
    ibv_send_wr* refused = nullptr;
    require(ibv_post_send(qp_, &request, &refused) == 0, "ibv_post_send");
    ++outstanding_;
    ++packets_;
  }

  void await_completion() {
    ibv_wc completion{};
    while (ibv_poll_cq(completions_, 1, &completion) == 0)
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    if (completion.status != IBV_WC_SUCCESS) throw std::runtime_error(ibv_wc_status_str(completion.status));
    --outstanding_;
  }

  const Keys& keys_;
  std::size_t frame_bytes_;
  std::size_t message_bytes_;
  std::size_t metadata_at_;
  std::vector<std::uint8_t> buffer_;
  std::ifstream file_;
  ibv_context* context_ = nullptr;
  std::uint8_t gid_index_ = 0;
  ibv_cq* completions_ = nullptr;
  ibv_mr* region_ = nullptr;
  ibv_qp* qp_ = nullptr;
  std::uint32_t rkey_ = 0;
  std::uint64_t base_ = 0;
  std::uint64_t stride_ = 0;
  std::uint32_t slots_ = 1;
  std::uint32_t packets_ = 0;
  unsigned outstanding_ = 0;
};

void obey_input(const Keys& keys) {
  BareSender sender(keys);
  std::string line;
  std::getline(std::cin, line);
  sender.connect(std::istringstream(line));
  while (std::getline(std::cin, line)) {
    std::istringstream words(line);
    std::uint32_t frame = 0;
    words >> frame;
    sender.send_frame(frame, {std::istream_iterator<std::size_t>(words), {}});
    std::cout << frame << '\n' << std::flush;
  }
}

}  // namespace

int main(int argc, char** argv) try {
  Keys keys;
  for (const std::string word : std::span(argv + 1, argv + argc))
    keys[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
  obey_input(keys);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "bare_sender: " << error.what() << '\n';
  return 1;
}
