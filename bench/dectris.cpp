// The dectris source against a bare ZeroMQ loop, which only receives the same messages from the same sender.
#include <arpa/inet.h>
#include <benchmark/benchmark.h>
#include <cbor.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

#include <array>
#include <csignal>
#include <random>
#include <thread>

#include "config/loader/load_config.h"
#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/log.h"
#include "pipeline/engine/run_stream.h"
#include "stages/builtin_steps.h"
#include "stages/codecs/bitshuffle.h"
#include "stages/detectors/zeromq.h"

namespace framewire {
namespace {

class CborText {
 public:
  template <class Value>
  CborText& add(std::size_t (*encode)(Value, unsigned char*, std::size_t), std::uint64_t value) {
    std::array<unsigned char, 9> head{};
    bytes.append(reinterpret_cast<const char*>(head.data()), encode(value, head.data(), head.size()));
    return *this;
  }
  CborText& number(std::uint64_t value) { return add(cbor_encode_uint, value); }
  CborText& tag(std::uint64_t value) { return add(cbor_encode_tag, value); }
  CborText& array(std::size_t items) { return add(cbor_encode_array_start, items); }
  CborText& map(std::size_t entries) { return add(cbor_encode_map_start, entries); }
  CborText& text(std::string_view word) {
    add(cbor_encode_string_start, word.size()).bytes += word;
    return *this;
  }

  std::string bytes;
};

/// A series of one Poisson image, again and again. A detector is another host, so this one must cost next to
/// nothing: it speaks ZeroMQ's wire format itself, and has the kernel send the pixels from a file in memory.
class PoissonDetector {
 public:
  PoissonDetector(std::uint64_t rows, std::uint64_t columns, double mean) : rows_(rows), columns_(columns) {
    std::mt19937 random(1);
    std::poisson_distribution<std::uint16_t> counts(mean);
    std::vector<std::uint16_t> image(rows * columns);
    for (std::uint16_t& pixel : image) pixel = counts(random);
    std::vector<std::byte> chunk(FrameFormat{{rows, columns}, DType::u16, Codec::bslz4}.bytes());
    chunk_bytes_ = Bslz4Encoder(2).encode(std::as_bytes(std::span(image)), chunk.data());
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    auto* const general = reinterpret_cast<sockaddr*>(&address);
    if (::write(chunk_.get(), chunk.data(), chunk_bytes_) < 0 ||
        ::bind(listener_.get(), general, length) != 0 || ::listen(listener_.get(), 1) != 0 ||
        ::getsockname(listener_.get(), general, &length) != 0)
      throw_errno("cannot set the detector up");
    address_ = fmt::format("tcp://127.0.0.1:{}", ntohs(address.sin_port));
  }

  const std::string& address() const { return address_; }
  std::size_t chunk_bytes() const { return chunk_bytes_; }
  std::uint64_t images() const { return std::min<std::uint64_t>(2 * kGiB / chunk_bytes_, 20'000); }

  /// To the next receiver, until that hangs up.
  void send_series() const {
    const UniqueFd peer(::accept(listener_.get(), nullptr, nullptr));
    using namespace std::string_literals;
    std::string greeting = "\xff\0\0\0\0\0\0\0\0\x7f\3\0NULL"s;
    greeting.resize(64);
    put(peer, greeting + "\4\x1a\5READY\x0bSocket-Type\0\0\0\4PUSH"s, 0);
    // Its greeting and its own READY.
    std::array<char, 64 + 28> answer{};
    ::recv(peer.get(), answer.data(), answer.size(), MSG_WAITALL);
    CborText start = begin("start", 3);
    start.text("number_of_images").number(images());
    send(peer, start.text("image_size_x").number(columns_).text("image_size_y").number(rows_), 0);
    for (std::uint64_t id = 0; id < images(); ++id) send(peer, image_head(id), chunk_bytes_);
    send(peer, begin("end", 0), 0);
    ::recv(peer.get(), answer.data(), answer.size(), MSG_WAITALL);
  }

 private:
  static CborText begin(std::string_view type, std::size_t entries) {
    CborText head;
    head.tag(55799).map(3 + entries).text("type").text(type).text("series_id").number(1);
    return head.text("series_unique_id").text("01HBV3JPF9T4ZDPADX6EMK6XMZ");
  }

  CborText image_head(std::uint64_t id) const {
    CborText head = begin("image", 6);
    head.text("image_id").number(id).text("series_date").tag(0).text("2024-05-06T09:00:00.250+02:00");
    for (const char* time : {"real_time", "start_time", "stop_time"})
      head.text(time).array(2).number(id).number(50'000'000);
    head.text("data").map(1).text("threshold_1").tag(40).array(2).array(2).number(rows_).number(columns_);
    return head.tag(69).tag(56500).array(3).text("bslz4").number(2).add(cbor_encode_bytestring_start,
                                                                        chunk_bytes_);
  }

  static void put(const UniqueFd& peer, const std::string& bytes, int flags) {
    ::send(peer.get(), bytes.data(), bytes.size(), flags | MSG_NOSIGNAL);
  }

  void send(const UniqueFd& peer, const CborText& head, std::size_t pixel_bytes) const {
    std::string frame = "\2";
    for (int shift = 56; shift >= 0; shift -= 8)
      frame += static_cast<char>((head.bytes.size() + pixel_bytes) >> shift);
    put(peer, frame + head.bytes, pixel_bytes > 0 ? MSG_MORE : 0);
    for (off_t sent = 0; std::cmp_less(sent, pixel_bytes);) {
      if (::sendfile(peer.get(), chunk_.get(), &sent, pixel_bytes - sent) <= 0) return;
    }
  }

  std::uint64_t rows_;
  std::uint64_t columns_;
  UniqueFd chunk_{::memfd_create("chunk", MFD_CLOEXEC)};
  std::size_t chunk_bytes_ = 0;
  UniqueFd listener_{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::string address_;
};

/// Leaves out the first quarter, which may have waited while the receiver was set up.
class SteadyRate {
 public:
  explicit SteadyRate(std::uint64_t images) : images_(images) {}

  void count() {
    if (++counted_ == images_ / 4) first_ = Clock::now();
    if (counted_ == images_) last_ = Clock::now();
  }
  bool is_done() const { return counted_ == images_; }
  double per_second() const {
    const std::uint64_t timed = images_ - images_ / 4;
    return is_done() ? static_cast<double>(timed) / to_seconds(last_ - first_) : 0;
  }

 private:
  std::uint64_t images_;
  std::uint64_t counted_ = 0;
  TimePoint first_;
  TimePoint last_;
};

double bare_zeromq_rate(const PoissonDetector& detector) {
  const std::jthread sender([&] { detector.send_series(); });
  // libzmq's own default.
  zeromq::Socket socket(zeromq::Socket::Kind::pull, {.queue = 1000});
  socket.connect(detector.address());
  zeromq::Part part;
  const auto receive = [&] {
    while (!socket.receive(part)) {
      SleepPlan plan;
      plan.watch(socket.descriptor());
      plan.wait();
    }
  };
  SteadyRate rate(detector.images());
  for (receive(); !rate.is_done(); rate.count()) receive();
  receive();
  return rate.per_second();
}

double dectris_rate(const PoissonDetector& detector, bool check_blocks) {
  const std::jthread sender([&] { detector.send_series(); });
  const Registry registry = builtin_steps();
  const PipelineConfig config =
      parse_config(fmt::format("pipeline: [{{type: dectris, connect: '{}', check_blocks: {}}}]",
                               detector.address(), check_blocks),
                   "bench.yaml", registry);
  SteadyRate rate(detector.images());
  RunControl control;
  run_stream(config, control, {.on_frame_done = [&](const FinishedFrame&) { rate.count(); }});
  return rate.per_second();
}

/// `ratio` is that of the defaults to the bare loop, and `ratio_lengths` that of `check_blocks: false`.
void dectris_to_bare_loop(benchmark::State& state, std::uint64_t rows, std::uint64_t columns, double mean) {
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  log::set_level(log::Level::warning);
  const PoissonDetector detector(rows, columns, mean);
  for ([[maybe_unused]] const auto iteration : state) {
    const double bare = bare_zeromq_rate(detector);
    state.counters["bare_gbit_s"] = bare * static_cast<double>(detector.chunk_bytes()) * 8e-9;
    state.counters["bare_images_s"] = bare;
    state.counters["ratio"] = dectris_rate(detector, true) / bare;
    state.counters["ratio_lengths"] = dectris_rate(detector, false) / bare;
  }
}

void in_five_rounds(benchmark::internal::Benchmark* rounds) {
  rounds->Iterations(1)->Repetitions(5)->ReportAggregatesOnly()->UseRealTime()->Unit(benchmark::kSecond);
}

BENCHMARK_CAPTURE(dectris_to_bare_loop, 16M_mean_3, 4362, 4148, 3)->Apply(in_five_rounds);
BENCHMARK_CAPTURE(dectris_to_bare_loop, 4M_mean_3, 2162, 2068, 3)->Apply(in_five_rounds);
BENCHMARK_CAPTURE(dectris_to_bare_loop, 4M_sparse, 2162, 2068, 0.05)->Apply(in_five_rounds);
BENCHMARK_CAPTURE(dectris_to_bare_loop, 500K_mean_3, 512, 1028, 3)->Apply(in_five_rounds);

}  // namespace
}  // namespace framewire
