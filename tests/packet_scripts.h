// Plays any bytes as a script of packets, leaps of their numbers and pauses. It throws a logic_error if the
// frames or the ledger come out wrong.
#pragma once

#include "stages/detectors/sls/jungfrau_protocol.h"
#include "tests/packet_rig.h"

namespace framewire::packets {

struct ScriptSettings {
  explicit ScriptSettings(unsigned bits)
      : window(1 + bits % 4),
        frames((bits & 4) != 0 ? std::optional<std::uint64_t>(1 + bits / 32) : std::nullopt),
        detector{"sls", (bits & 8) != 0 ? 2U : 1U, (bits & 16) != 0 ? 16U : 8U} {}

  std::uint32_t window;
  /// Of each stream.
  std::optional<std::uint64_t> frames;
  sls::JungfrauProtocol::Settings detector;
};

inline PacketRig jungfrau_rig(const ScriptSettings& settings) {
  return {std::make_unique<sls::JungfrauProtocol>(settings.detector), settings.window,
          [](const FrameStamp&, Bytes) {}};
}

/// What a script's next four bytes say.
struct PacketAct {
  enum Kind : std::uint8_t { send, leap, pause, kinds };

  std::uint8_t kind = 0;
  /// From 128 on it goes back.
  std::uint8_t step = 0;
  std::uint8_t place = 0;
  std::uint8_t count = 0;
};

inline void play_script(PacketRig& rig, Bytes script, std::optional<std::uint64_t> frames,
                        const std::function<void(std::uint64_t frame, const PacketAct&)>& send) {
  std::uint64_t frame = 0;
  rig.begin_stream(frames);
  for (PacketAct act; script.size() >= sizeof act; script = script.subspan(sizeof act)) {
    std::memcpy(&act, script.data(), sizeof act);
    const std::uint64_t step = act.step - act.step / 128 * 256;
    if (act.kind % PacketAct::kinds == PacketAct::send) {
      send(frame += step, act);
    } else if (act.kind % PacketAct::kinds == PacketAct::leap) {
      frame += step << act.count % 64;
    } else {
      rig.assembly.on_idle(rig.now += std::chrono::milliseconds(act.count * act.place));
    }
    while (rig.assembly.is_done()) {
      rig.assembly.end_stream(rig.now, false);
      rig.begin_stream(frames);
    }
  }
  rig.assembly.end_stream(rig.now, true);
  if (frames && rig.offered != *frames) throw std::logic_error("frames were left out");
}

inline void play_jungfrau(Bytes script, const ScriptSettings& settings) {
  PacketRig rig = jungfrau_rig(settings);
  std::vector<std::byte> datagram(sls::kDatagramBytes);
  play_script(rig, script, settings.frames, [&](std::uint64_t frame, const PacketAct& act) {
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

inline void play_byte_stream(Bytes script, const ScriptSettings& settings) {
  constexpr std::size_t kFrameBytes = 251;
  constexpr std::size_t kPacketBytes = 40;
  // The bytes' pattern has a frame's length, so every frame should be alike.
  const auto look = [](const FrameStamp& frame, Bytes bytes) {
    for (std::size_t i = 0; i < bytes.size(); ++i) {
      const bool is_flagged = frame.fields.front().bits() > 0 && bytes[i] == std::byte{0};
      if (bytes[i] != CountedBytes::byte_at(i) && !is_flagged) throw std::logic_error("a wrong byte");
    }
  };
  PacketRig rig(std::make_unique<CountedBytes>(kFrameBytes, kPacketBytes), settings.window, look);
  play_script(rig, script, settings.frames, [&](std::uint64_t frame, const PacketAct& act) {
    const std::uint64_t first = frame % (std::uint64_t{1} << 55) * kFrameBytes + act.place;
    for (std::size_t i = 0; i < act.count % 32U; ++i)
      rig.take(CountedBytes::packet({first + i * kPacketBytes, kPacketBytes - act.count / 32}));
  });
}

}  // namespace framewire::packets
