// UDP packets. The first byte chooses a capture file, or a script of a JUNGFRAU's packets or of a byte
// stream's. The second chooses the settings.
#include "pipeline/base/core/error.h"
#include "stages/detectors/sls/jungfrau_protocol.h"
#include "stages/packets/capture/capture_file.h"
#include "tests/fuzz/fuzzed_file.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/packet_rig.h"

namespace framewire {
namespace {

using packets::Bytes;
using packets::PacketRig;

/// What a script's next four bytes say.
struct PacketAct {
  enum Kind : std::uint8_t { packets, leap, pause, kinds };

  std::uint8_t kind = 0;
  std::int8_t step = 0;
  std::uint8_t place = 0;
  std::uint8_t count = 0;
};

void play_packets(PacketRig& rig, Bytes script, std::optional<std::uint64_t> frames,
                  const std::function<void(std::uint64_t frame, const PacketAct&)>& send) {
  std::uint64_t frame = 0;
  rig.begin_stream(frames);
  for (PacketAct act; script.size() >= sizeof act; script = script.subspan(sizeof act)) {
    std::memcpy(&act, script.data(), sizeof act);
    if (act.kind % PacketAct::kinds == PacketAct::packets) {
      send(frame += act.step, act);
    } else if (act.kind % PacketAct::kinds == PacketAct::leap) {
      frame += static_cast<std::uint64_t>(act.step) << act.count % 64;
    } else {
      rig.assembly.on_idle(rig.now += std::chrono::milliseconds(act.count * act.place));
    }
    if (!rig.assembly.is_done()) continue;
    rig.assembly.end_stream(rig.now, false);
    rig.begin_stream(frames);
  }
  rig.assembly.end_stream(rig.now, true);
  if (frames && rig.offered != *frames) std::abort();
}

void fuzz_jungfrau(PacketRig& rig, Bytes script, std::optional<std::uint64_t> frames) {
  std::vector<std::byte> datagram(sls::kDatagramBytes);
  play_packets(rig, script, frames, [&](std::uint64_t frame, const PacketAct& act) {
    for (std::uint32_t i = 0; i <= act.count % 4U; ++i) {
      const sls::Header header{.frame_number = frame,
                               .packet_number = act.place + i,
                               .bunch_id = act.kind,
                               .row = static_cast<std::uint16_t>(act.count / 4 % 8),
                               .column = static_cast<std::uint16_t>(act.count / 128)};
      std::memcpy(datagram.data(), &header, sizeof header);
      rig.take(datagram);
    }
  });
}

void fuzz_byte_stream(Bytes script, std::uint32_t window, std::optional<std::uint64_t> frames) {
  constexpr std::size_t kFrameBytes = 251;
  constexpr std::size_t kPacketBytes = 40;
  using packets::CountedBytes;
  // The bytes' pattern has a frame's length, so every frame should be alike.
  const auto look = [](const FrameStamp& frame, Bytes bytes) {
    for (std::size_t i = 0; i < bytes.size(); ++i) {
      const bool is_flagged = frame.fields.front().bits() > 0 && bytes[i] == std::byte{0};
      if (bytes[i] != CountedBytes::byte_at(i) && !is_flagged) std::abort();
    }
  };
  PacketRig rig(std::make_unique<CountedBytes>(kFrameBytes, kPacketBytes), window, look);
  play_packets(rig, script, frames, [&](std::uint64_t frame, const PacketAct& act) {
    const std::uint64_t first = frame % (std::uint64_t{1} << 55) * kFrameBytes + act.place;
    for (std::size_t i = 0; i < act.count % 32U; ++i)
      rig.take(CountedBytes::packet({first + i * kPacketBytes, kPacketBytes - act.count / 32}));
  });
}

void fuzz_capture(PacketRig& rig, Bytes bytes) {
  packets::CaptureFile file(saved_as("pcap", bytes));
  rig.begin_stream();
  while (const auto datagram = file.next()) {
    if (datagram->bytes.size() == datagram->size) rig.take(datagram->bytes);
  }
  rig.assembly.end_stream(rig.now, false);
}

void fuzz_packets(Bytes bytes) try {
  if (bytes.size() < 2) return;
  log::set_level(log::Level::error);
  const auto choice = static_cast<unsigned>(bytes[0]) % 3;
  const auto settings = static_cast<unsigned>(bytes[1]);
  bytes = bytes.subspan(2);
  const std::uint32_t window = 1 + settings % 4;
  const auto frames = (settings & 4) != 0 ? std::optional<std::uint64_t>(1 + settings / 32) : std::nullopt;
  if (choice == 2) return fuzz_byte_stream(bytes, window, frames);
  const sls::JungfrauProtocol::Settings detector{"sls", (settings & 8) != 0 ? 2U : 1U,
                                                 (settings & 16) != 0 ? 16U : 8U};
  PacketRig rig(std::make_unique<sls::JungfrauProtocol>(detector), window, [](const FrameStamp&, Bytes) {});
  choice == 0 ? fuzz_capture(rig, bytes) : fuzz_jungfrau(rig, bytes, frames);
} catch (const InputError&) {
  return;
}

}  // namespace
}  // namespace framewire

FRAMEWIRE_FUZZ(fuzz_packets)
