// UDP packets. The first byte chooses a capture file, or a script of a JUNGFRAU's packets or of a byte
// stream's. The second chooses the settings.
#include "pipeline/base/core/error.h"
#include "stages/packets/capture/capture_file.h"
#include "tests/fuzz/fuzzed_file.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/packet_scripts.h"

namespace framewire {
namespace {

void fuzz_capture(packets::Bytes bytes, const packets::ScriptSettings& settings) {
  packets::CaptureFile file(saved_as("pcap", bytes));
  packets::PacketRig rig = packets::jungfrau_rig(settings);
  rig.begin_stream();
  while (const auto datagram = file.next()) {
    if (datagram->bytes.size() == datagram->size) rig.take(datagram->bytes);
  }
  rig.assembly.end_stream(rig.now, false);
}

void fuzz_packets(packets::Bytes bytes) try {
  constexpr std::array kPlayers{fuzz_capture, packets::play_jungfrau, packets::play_byte_stream};
  if (bytes.size() < 2) return;
  log::set_level(log::Level::error);
  kPlayers.at(static_cast<std::size_t>(bytes[0]) % kPlayers.size())(
      bytes.subspan(2), packets::ScriptSettings(static_cast<unsigned>(bytes[1])));
} catch (const InputError&) {
  return;
}

}  // namespace
}  // namespace framewire

FRAMEWIRE_FUZZ(fuzz_packets)
