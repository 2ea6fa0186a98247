#include "apps/simulator/jungfrau_sender.h"

#include <fmt/core.h>

#include <array>
#include <cmath>

#include "pipeline/base/core/error.h"
#include "stages/detectors/sls/header.h"

namespace framewire::simulator {
namespace {

struct JungfrauPacket {
  sls::Header header;
  std::array<std::uint16_t, sls::kRowsPerPacket * sls::kModuleColumns> words{};
};
static_assert(sizeof(JungfrauPacket) == sls::kDatagramBytes);

/// 10 µs, in the header's ticks.
constexpr std::uint32_t kExposureTicks = 100;

}  // namespace

JungfrauSender::JungfrauSender(const Jungfrau& detector, Address first, std::uint32_t ports_each)
    : detector_(detector), first_(std::move(first)), ports_each_(ports_each) {
  const std::uint32_t ports = detector.modules() * ports_each;
  if (first_.port + ports - 1 > UINT16_MAX)
    throw InputError(fmt::format("it needs {} ports from {} on; give --to a lower one", ports, first_.port));
  const std::string host = host_of(*resolve(first_).front().get());
  for (std::uint32_t port = 0; port < ports; ++port)
    ports_.push_back(
        resolve({Scheme::automatic, host, static_cast<std::uint16_t>(first_.port + port)}).front());
  socket_ = UniqueFd(::socket(ports_.front().storage.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!socket_) throw_errno("cannot open a UDP socket");
}

std::string JungfrauSender::destinations() const {
  return "udp://" + to_string(first_) +
         (ports_.size() > 1 ? fmt::format(" to {}", first_.port + ports_.size() - 1) : "");
}

std::uint64_t JungfrauSender::send(Range numbers, double rate, const StopTest& stopped) {
  Pacer pacer(rate * static_cast<double>(detector_.modules() * sls::kPacketsPerModule), [] { return false; });
  std::uint64_t index = 0;
  for (; index < numbers.count && !stopped(); ++index) send_frame(index, numbers.first + index, rate, pacer);
  return index;
}

void JungfrauSender::send_frame(std::uint64_t index, std::uint64_t number, double rate, Pacer& pacer) {
  JungfrauPacket packet;
  sls::Header& header = packet.header;
  header.frame_number = number;
  header.exposure = kExposureTicks;
  header.timestamp = static_cast<std::uint64_t>(
      std::llround(static_cast<double>(index) / rate * 1e9 / sls::kNanosecondsPerTick));
  const std::size_t packets_each = sls::kPacketsPerModule / ports_each_;
  for (header.packet_number = 0; header.packet_number < packets_each; ++header.packet_number) {
    for (std::size_t port = 0; port < ports_.size(); ++port) {
      header.module_id = static_cast<std::uint16_t>(port / ports_each_);
      header.row = static_cast<std::uint16_t>(port);
      detector_.read_out(index, number, (port * packets_each + header.packet_number) * packet.words.size(),
                         packet.words);
      pacer.wait();
      if (::sendto(socket_.get(), &packet, sizeof packet, 0, ports_[port].get(), ports_[port].length) < 0)
        throw_errno("cannot send to " + destinations());
    }
  }
}

}  // namespace framewire::simulator
