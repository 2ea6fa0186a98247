// The UDP packets of PSI's SLS detectors, as a JUNGFRAU sends them.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

namespace framewire::sls {

inline constexpr std::uint8_t kJungfrauType = 3;
inline constexpr std::uint8_t kHeaderVersion = 2;
inline constexpr std::uint16_t kUsualPort = 50001;

/// It begins each packet. Times are in tenths of a microsecond.
struct Header {
  /// Carries on from one acquisition to the next.
  std::uint64_t frame_number = 0;
  std::uint32_t exposure = 0;
  /// From 0 in each frame, on each port.
  std::uint32_t packet_number = 0;
  std::uint64_t bunch_id = 0;
  /// From the acquisition's start to the exposure's.
  std::uint64_t timestamp = 0;
  std::uint16_t module_id = 0;
  /// The module's place in the detector. With two ports a module has two rows, and its second port the
  /// higher.
  std::uint16_t row = 0;
  std::uint16_t column = 0;
  std::uint16_t unused = 0;
  /// Bit 0 is high gain, and bits 1 and 2 are fixed gains.
  std::uint32_t daq_info = 0;
  std::uint16_t also_unused = 0;
  std::uint8_t detector_type = kJungfrauType;
  std::uint8_t version = kHeaderVersion;
};
static_assert(sizeof(Header) == 48 && std::endian::native == std::endian::little,
              "a header is copied to and from the wire as it is");

inline constexpr std::uint64_t kNanosecondsPerTick = 100;

inline constexpr std::size_t kModuleRows = 512;
inline constexpr std::size_t kModuleColumns = 1024;
inline constexpr std::size_t kRowsPerPacket = 4;
/// With two ports, each has half of them.
inline constexpr std::size_t kPacketsPerModule = kModuleRows / kRowsPerPacket;
inline constexpr std::size_t kPayloadBytes = kRowsPerPacket * kModuleColumns * sizeof(std::uint16_t);
inline constexpr std::size_t kDatagramBytes = sizeof(Header) + kPayloadBytes;

/// A pixel's word that is not data.
inline constexpr std::uint16_t kBadWord = 0xFFFF;

}  // namespace framewire::sls
