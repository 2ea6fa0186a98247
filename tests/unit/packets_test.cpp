// What no built-in protocol shows: packets that straddle frames. tests/system/test_sls*.py have the rest.
#include <gtest/gtest.h>

#include <random>

#include "framewire/log.h"
#include "tests/packet_scripts.h"

namespace framewire::packets {
namespace {

struct LossyBytes {
  std::vector<Range> packets;
  std::vector<char> has_come;
};

/// The first and the last packets come, so that the stream's length is known.
LossyBytes lossy_bytes(std::uint64_t total, std::uint64_t packet_bytes, std::mt19937& random) {
  LossyBytes stream{{}, std::vector<char>(total)};
  for (std::uint64_t first = 0; first < total; first += packet_bytes) {
    const Range packet{first, std::min(packet_bytes, total - first)};
    if (first > 3 * packet_bytes && first + 4 * packet_bytes < total && random() % 20 == 0) continue;
    std::fill_n(stream.has_come.begin() + first, packet.count, 1);
    stream.packets.insert(stream.packets.end(), random() % 20 == 0 ? 2 : 1, packet);
  }
  for (std::size_t i = 1; i < stream.packets.size(); i += 1 + random() % 20)
    std::swap(stream.packets[i - 1], stream.packets[i]);
  return stream;
}

TEST(Packets, AStreamOfBytesIsCutIntoFramesWhateverIsLostOrSwapped) {
  constexpr std::uint64_t kFrames = 200;
  for (unsigned seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const std::uint64_t frame_bytes = 150 + random() % 600;
    const LossyBytes stream = lossy_bytes(kFrames * frame_bytes, 64, random);
    std::uint64_t delivered = 0;
    PacketRig rig(
        std::make_unique<CountedBytes>(frame_bytes, 64), 8, [&](const FrameStamp& frame, Bytes bytes) {
          std::vector<std::byte> expected;
          for (std::uint64_t place = frame.id * frame_bytes; expected.size() < frame_bytes; ++place)
            expected.push_back(stream.has_come.at(place) != 0 ? CountedBytes::byte_at(place) : std::byte{0});
          const auto holes = std::ranges::count(expected, std::byte{0});
          EXPECT_TRUE(std::ranges::equal(bytes, expected)) << frame.id;
          EXPECT_EQ(frame.fields.front().bits() > 0, holes > 0);
          delivered += frame_bytes - holes;
        });
    rig.begin_stream();
    for (const Range& packet : stream.packets) {
      rig.take(CountedBytes::packet(packet));
      rig.assembly.on_idle(rig.now += std::chrono::milliseconds(1));
    }
    rig.assembly.end_stream(rig.now, false);
    EXPECT_EQ(rig.offered, kFrames);
    EXPECT_EQ(delivered, std::ranges::count(stream.has_come, 1));
  }
}

TEST(Packets, APacketThatStraddlesTwoStreamsIsInBoth) {
  std::uint64_t place = 0;
  PacketRig rig(std::make_unique<CountedBytes>(1000, 64), 4, [&](const FrameStamp& /*frame*/, Bytes bytes) {
    for (const std::byte byte : bytes) ASSERT_EQ(byte, CountedBytes::byte_at(place++));
  });
  rig.begin_stream(3);
  for (std::uint64_t first = 0; first < 9000; first += 64) {
    if (rig.assembly.is_done()) {
      rig.assembly.end_stream(rig.now, false);
      rig.begin_stream(3);
    }
    rig.take(CountedBytes::packet({first, 64}));
    rig.assembly.on_idle(rig.now += std::chrono::milliseconds(10));
  }
  rig.assembly.end_stream(rig.now, false);
  EXPECT_EQ(place, 9000);
}

/// Mostly packets that a JUNGFRAU on one port could send, near each other's numbers.
std::vector<PacketAct> random_script(std::mt19937& random) {
  std::vector<PacketAct> script(150);
  for (PacketAct& act : script) {
    const bool is_odd = random() % 8 == 0;
    act = {.kind = static_cast<std::uint8_t>(is_odd ? random() : 3 * (random() % 2)),
           .step = static_cast<std::uint8_t>(random() % 5 - (is_odd ? 4 : 1)),
           .place = static_cast<std::uint8_t>(62 + random() % 3),
           .count = static_cast<std::uint8_t>(is_odd ? random() : random() % 4)};
    if (act.kind % PacketAct::kinds == PacketAct::send) act.count %= 4;
  }
  return script;
}

TEST(Packets, NoOrderOfPacketsAndPausesLosesAnIdOrASlot) {
  log::set_level(log::Level::error);
  for (unsigned seed = 0; seed < 1024; ++seed) {
    std::mt19937 random(seed);
    const std::vector<PacketAct> script = random_script(random);
    const auto play = seed % 15 == 0 ? play_jungfrau : play_byte_stream;
    EXPECT_NO_THROW(play(std::as_bytes(std::span(script)), ScriptSettings(seed % 256))) << seed;
  }
  log::set_level(log::Level::info);
}

}  // namespace
}  // namespace framewire::packets
