#include "stages/detectors/sls/jungfrau_protocol.h"

#include <algorithm>
#include <cstring>

#include "pipeline/base/core/log.h"

namespace framewire::sls {
namespace {

Header header_in(packets::Bytes bytes) {
  Header header;
  std::memcpy(&header, bytes.data(), sizeof header);
  return header;
}

Origin origin_of(const Header& header, std::size_t port) {
  return {header.column, header.row, port, header.module_id};
}

const char* fault_of(const packets::Datagram& datagram) {
  constexpr const char* kForeign = "is no JUNGFRAU's";
  if (datagram.bytes.size() < sizeof(Header)) return kForeign;
  const Header header = header_in(datagram.bytes);
  if (header.detector_type != kJungfrauType) return kForeign;
  if (header.version != kHeaderVersion) return "has a header of another version than 2";
  if (datagram.size < kDatagramBytes) return "is shorter than a JUNGFRAU's 8240 bytes";
  if (datagram.size > kDatagramBytes) return "is longer than a JUNGFRAU's 8240 bytes";
  return header.packet_number < kPacketsPerModule ? nullptr : "has a packet number above 127";
}

Census census_of(std::span<const packets::Datagram> datagrams) {
  Census census;
  std::map<std::uint64_t, std::uint64_t> frames;
  std::map<Origin, std::vector<std::uint32_t>> numbers;
  std::size_t most = 0;
  for (const packets::Datagram& datagram : datagrams) {
    const Header header = header_in(datagram.bytes);
    census.frames += ++frames[header.frame_number] == 2 ? 1 : 0;
  }
  for (const packets::Datagram& datagram : datagrams) {
    const Header header = header_in(datagram.bytes);
    // Strays must not count: a packet that is alone in its frame, or an origin that sends little.
    if (frames[header.frame_number] < 2 && census.frames > 0) continue;
    std::vector<std::uint32_t>& own = numbers[origin_of(header, datagram.port)];
    own.push_back(header.packet_number);
    most = std::max(most, own.size());
  }
  for (auto& [origin, own] : numbers) {
    if (8 * own.size() < most) continue;
    std::ranges::sort(own);
    const std::size_t strays = own.size() / kPacketsPerModule / 2;
    const std::uint32_t usual_highest = own[own.size() - 1 - own.size() / 8];
    census.origins[origin] = {own[strays], own[own.size() - 1 - strays],
                              usual_highest >= kPacketsPerModule / 2};
  }
  return census;
}

}  // namespace

JungfrauProtocol::JungfrauProtocol(Settings settings)
    : settings_(std::move(settings)),
      sent_{(kModuleRows - settings_.read_rows) / 2 / kRowsPerPacket, settings_.read_rows / kRowsPerPacket},
      layout_{
          {{settings_.modules * kModuleRows, kModuleColumns}, DType::u16}, kPayloadBytes, kDatagramBytes} {
  if (sent_.first == 0) return;
  const std::uint64_t margin = sent_.first * kPayloadBytes;
  layout_.unsent.push_back({0, margin});
  for (std::size_t module = 0; module < settings_.modules; ++module) {
    layout_.unsent.push_back({(module * kPacketsPerModule + sent_.end()) * kPayloadBytes,
                              module + 1 < settings_.modules ? 2 * margin : margin});
  }
}

std::vector<Field> JungfrauProtocol::fields() {
  return {{"frame_number", DType::u64},
          {"bunch_id", DType::u64},
          {"timestamp_ns", DType::u64, "ns"},
          {"exposure_ns", DType::u64, "ns"},
          {"daq_info", DType::u64}};
}

void JungfrauProtocol::stamp(packets::Bytes header, FrameStamp& frame) const {
  const Header first = header_in(header);
  frame.fields.insert(frame.fields.end(),
                      {first.frame_number, first.bunch_id, first.timestamp * kNanosecondsPerTick,
                       first.exposure * kNanosecondsPerTick, first.daq_info});
}

packets::Piece JungfrauProtocol::locate(const packets::Datagram& datagram) const {
  if (const char* fault = fault_of(datagram)) return {.fault = fault};
  const Header header = header_in(datagram.bytes);
  if (!map_) return {.frame = header.frame_number};
  const std::optional<std::size_t> part = map_->part_of(origin_of(header, datagram.port));
  if (!part) return {.fault = "is from another module than those of the first frames; check 'modules'"};
  const std::uint64_t per_part = kPacketsPerModule / map_->parts_per_module();
  if (header.packet_number >= per_part)
    return {.fault = "has a packet number above 63, though its module began with two ports; start again"};
  // Packets count from the frame's top here.
  const std::uint64_t module_top = *part / map_->parts_per_module() * kPacketsPerModule;
  const std::uint64_t first = std::max(*part * per_part, module_top + sent_.first);
  const std::uint64_t end = std::min((*part + 1) * per_part, module_top + sent_.end());
  const std::uint64_t packet = *part * per_part + header.packet_number;
  if (packet < first || packet >= end)
    return {.fault = "has rows beyond 'read_rows'; give that the detector's value"};
  return {.frame = header.frame_number,
          .offset = packet * kPayloadBytes,
          .payload = {sizeof header, kPayloadBytes},
          .sender = *part,
          .share = {first * kPayloadBytes, (end - first) * kPayloadBytes}};
}

void JungfrauProtocol::survey(std::span<const packets::Datagram> first) {
  const Census census = census_of(first);
  map_.emplace(census, settings_.modules, settings_.ports);
  log::info("{}: {}", settings_.step, map_->text());
  suggest_read_rows(census);
}

void JungfrauProtocol::suggest_read_rows(const Census& census) const {
  const std::size_t per_part = kPacketsPerModule / map_->parts_per_module();
  std::size_t lowest = kPacketsPerModule;
  std::size_t highest = 0;
  for (const auto& [origin, packets] : census.origins) {
    const std::size_t top = *map_->part_of(origin) % map_->parts_per_module() * per_part;
    lowest = std::min(lowest, top + packets.lowest);
    highest = std::max(highest, top + packets.highest);
  }
  if (lowest <= sent_.first || lowest + highest + 1 != kPacketsPerModule) return;
  const std::size_t rows = (highest + 1 - lowest) * kRowsPerPacket;
  log::warning("{0}: only the middle {1} rows come; if the detector reads no more, set 'read_rows: {1}'",
               settings_.step, rows);
}

}  // namespace framewire::sls
