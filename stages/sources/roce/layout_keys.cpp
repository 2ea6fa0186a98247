#include "stages/sources/roce/layout_keys.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "framewire/device.h"
#include "pipeline/base/core/limits.h"
#include "stages/sources/roce/marks.h"

namespace framewire::roce {
namespace {

constexpr std::int64_t kLongestTrailer = 4096;
constexpr std::int64_t kLongestSlot = 2 * kMaxFrameBytes;
/// RC loses no packets, so its marks only have to show that a slot was written.
constexpr std::size_t kReliableMarkSpacing = 256;
/// A frame must be copied out with two slots to spare.
constexpr std::uint32_t kFewestMarkedSlots = 4;
constexpr std::uint64_t kFewestCountBits = 8;
/// An outage in which the count comes right round hides its laps. This many take hours at a kilohertz.
constexpr std::uint64_t kFewestMarkedCountBits = 24;
constexpr std::uint64_t kImmediateBits = 32;

struct NoFields {};

KeyKind immediate_kind() {
  return kinds::or_word(kinds::map_of("a map such as {slot: [0, 8], count: [8, 32]}",
                                      {{"slot", kinds::span(), ""}, {"count", kinds::span(), ""}}),
                        "none", NoFields{});
}

KeyKind trailer_kind() {
  return kinds::map_of("a map such as {bytes: 8, count: [0, 4], crc: [4, 8]}",
                       {{"bytes", kinds::integer(1, kLongestTrailer), "", "", true},
                        {"offset", kinds::integer(1, kLongestSlot), ""},
                        {"byte_order", kinds::one_of({"big", "little"}), "", "big"},
                        {"count", kinds::span(), ""},
                        {"crc", kinds::span(), ""},
                        {"crc_kind", kinds::one_of({"crc32", "jamcrc"}), "", "crc32"},
                        {"length", kinds::span(), ""},
                        {"seconds", kinds::span(), ""},
                        {"nanoseconds", kinds::span(), ""}});
}

std::optional<std::size_t> find_size(const Options& options, const char* key) {
  return options.find<std::int64_t>(key);
}

void apply_holoscan(Layout& layout) {
  constexpr std::size_t kPage = 128;
  layout.slot_bits = {0, 12};
  layout.count_bits.reset();
  layout.first_count.reset();
  layout.trailer = {.offset = round_up(layout.frame_bytes, kPage),
                    .bytes = kPage,
                    .jamcrc = true,
                    .count = Range{34, 2},
                    .crc = Range{8, 4},
                    .length = Range{24, 8},
                    .seconds = Range{12, 8},
                    .nanoseconds = Range{20, 4}};
}

void read_immediate(const Options& options, Layout& layout) {
  if (!options.given("immediate")) return;
  const auto* fields = options.get_if<Options>("immediate");
  layout.slot_bits = fields != nullptr ? fields->find<Range>("slot") : std::nullopt;
  layout.count_bits = fields != nullptr ? fields->find<Range>("count") : std::nullopt;
  for (const auto& bits : {layout.slot_bits, layout.count_bits}) {
    if (bits && bits->end() > kImmediateBits)
      throw KeyError("immediate", "has 32 bits, so a field ends at 32 at most, as in {count: [8, 32]}");
  }
  if (layout.count_bits && layout.count_bits->count < kFewestCountBits)
    throw KeyError("immediate", "a count of under 8 bits cannot tell a gap from a new start; give it more");
  if (layout.by_send && layout.slot_bits)
    throw KeyError("immediate", "a SEND lands in the next receive, whatever slot it names; leave 'slot' out");
}

void read_trailer(const Options& options, Layout& layout) {
  const auto* given = options.get_if<Options>("trailer");
  if (given == nullptr) return;
  const auto bytes = static_cast<std::size_t>(given->get<std::int64_t>("bytes"));
  std::vector<std::pair<const char*, Range>> placed;
  const auto field = [&](const char* name, std::uint64_t fewest, std::uint64_t most) {
    const auto range = given->find<Range>(name);
    if (range && (range->end() > bytes || range->count < fewest || range->count > most)) {
      throw KeyError("trailer", fmt::format("'{}' must be [first, end] of {} of the trailer's {} bytes", name,
                                            fewest == most ? "4" : "1 to 8", bytes));
    }
    if (!range) return range;
    for (const auto& [other, its] : placed) {
      if (range->first < its.end() && its.first < range->end())
        throw KeyError(
            "trailer",
            fmt::format("'{}' shares bytes with '{}'; in [first, end], the end is left out", name, other));
    }
    placed.emplace_back(name, *range);
    return range;
  };
  layout.trailer = {find_size(*given, "offset").value_or(layout.frame_bytes),
                    bytes,
                    given->get<std::string>("byte_order") == "big",
                    given->get<std::string>("crc_kind") == "jamcrc",
                    field("count", 1, 8),
                    field("crc", 4, 4),
                    field("length", 1, 8),
                    field("seconds", 1, 8),
                    field("nanoseconds", 1, 8)};
  if (layout.trailer.offset < layout.frame_bytes) {
    throw KeyError(
        "trailer",
        fmt::format("'offset' counts from the slot's start, so it is at least the frame's {} bytes",
                    layout.frame_bytes));
  }
}

void choose_checks(const Options& options, Layout& layout) {
  const auto& check = options.get<std::string>("check");
  if (check == "crc" && !layout.trailer.crc)
    throw KeyError("check", "no CRC is laid out; give 'trailer' a 'crc', or use marks");
  if (check == "marks" && layout.by_send)
    throw KeyError("check", "a SEND arrives whole or not at all, and needs no marks; leave this key out");
  if (check == "none") return;
  layout.checks_crc = layout.trailer.crc && check != "marks";
  // An old frame has a good CRC too. Only a count beside it tells which frame it is.
  if (!layout.by_send && !(layout.checks_crc && layout.trailer.count)) {
    // Each of a frame's WRITEs may end in a short packet, so unless told otherwise every word is a mark.
    layout.mark_spacing =
        find_size(options, "packet_bytes").value_or(layout.reliable ? kReliableMarkSpacing : kMarkBytes);
  }
  if (layout.by_send && !layout.reliable && !layout.count_bits && !layout.trailer.count) {
    throw KeyError("immediate",
                   "UC loses SENDs without a trace; lay out a 'count' here or in the trailer, or use "
                   "'transport: rc'");
  }
}

void check_marks(const Options& options, const Layout& layout) {
  if (!layout.reliable && !(layout.count_bits && layout.first_count)) {
    throw KeyError(
        layout.count_bits ? "first_count" : "immediate",
        "on UC, marks cannot tell a frame from what an unseen lap left in its slot, unless the immediate "
        "has a 'count' and 'first_count' is a number; give both, or a trailer with 'count' and "
        "'crc', or use 'transport: rc'");
  }
  if (const std::uint64_t bits = layout.count_bits.value_or(Range{}).count;
      !layout.reliable && bits < kFewestMarkedCountBits && options.get<std::string>("check") != "marks") {
    throw KeyError(
        "immediate",
        fmt::format("an outage of {} frames would bring this count right round, and marks could then "
                    "pass a damaged frame; give it {} bits, or a trailer with 'count' and 'crc', or "
                    "accept that with 'check: marks'",
                    std::uint64_t{1} << bits, kFewestMarkedCountBits));
  }
  if (layout.slots < kFewestMarkedSlots)
    throw KeyError("slots", "marks need at least 4; give more, or a trailer with 'count' and 'crc'");
  if (layout.mark_spacing % kMarkBytes != 0) throw KeyError("packet_bytes", "must be a multiple of 8");
  const Marks marks = frame_marks(layout, 0);
  const std::size_t last = marks.length(marks.count() - 1);
  if (last < kShortestMark) {
    throw KeyError(
        "shape",
        fmt::format(
            "the frame's last packet may have only {} bytes, which is too few for a "
            "mark; pad it to a multiple of 4 bytes, use a CRC, or if it has more, give 'packet_bytes'",
            last));
  }
  if (layout.trailer.bytes > 0 && layout.trailer.bytes < kShortestMark)
    throw KeyError("trailer", "is too short for a mark; pad it to 4 bytes");
}

void size_ring(const Options& options, std::uint32_t usual_slots, Layout& layout) {
  layout.stride = find_size(options, "stride").value_or(Ring::stride_for(layout.used_bytes()));
  if (layout.stride < layout.used_bytes() || layout.stride % kMarkBytes != 0) {
    throw KeyError("stride", fmt::format("must be a multiple of 8, and at least the {} bytes that the sender "
                                         "writes in a slot",
                                         layout.used_bytes()));
  }
  // Beyond these, a slot has no number, or a count that wraps could name a frame that is still in the ring.
  std::uint64_t most = kMaxSlots;
  if (layout.slot_bits) most = std::min(most, std::uint64_t{1} << layout.slot_bits->count);
  if (layout.count_bits) most = std::min(most, std::uint64_t{1} << (layout.count_bits->count - 2));
  if (layout.trailer.count && layout.trailer.count->count == 1) most = std::min<std::uint64_t>(most, 64);
  const std::uint64_t usual =
      std::min<std::uint64_t>(most, std::bit_floor(std::max(usual_slots, kFewestMarkedSlots)));
  layout.slots = static_cast<std::uint32_t>(find_size(options, "slots").value_or(usual));
  if (layout.slots > most)
    throw KeyError("slots", fmt::format("the bits for the slot and the count allow {} at most", most));
  const bool by_count = !layout.by_send && !layout.slot_bits && layout.count_bits;
  if (by_count && layout.count_bits->count < kImmediateBits && !std::has_single_bit(layout.slots))
    throw KeyError("slots", "must be a power of two, since a frame's slot follows from a count that wraps");
}

void check_notices(const Layout& layout) {
  if (!layout.by_send && !layout.reliable && !layout.slot_bits &&
      !(layout.count_bits && layout.first_count)) {
    throw KeyError("immediate",
                   "on UC nothing else says which slot was filled; lay out a 'slot', or a 'count' "
                   "with a number in 'first_count'");
  }
  if (layout.by_send && !layout.reliable && layout.messages_per_frame() > 1) {
    throw KeyError("message_bytes",
                   "on UC one lost SEND would shift every later frame; use 'transport: rc', or "
                   "one SEND for each frame");
  }
}

}  // namespace

std::vector<Key> layout_keys() {
  return {
      {"preset", kinds::one_of({"holoscan"}),
       "Sets `immediate`, `trailer` and `first_count` for Holoscan Sensor Bridge, unless they are given."},
      {"transport", kinds::one_of({"uc", "rc"}), "The queue pair's type.", "uc"},
      {"mode", kinds::one_of({"write", "send"}), "Whether frames come by RDMA WRITE, or by SEND.", "write"},
      {"immediate", immediate_kind(),
       "Its bits for `slot` and `count`, each as [first, end] from the lowest. By default all are the "
       "count."},
      {"trailer", trailer_kind(),
       "What follows a frame: `bytes`, `offset`, `byte_order`, `crc_kind`, and as [first, end] the bytes of "
       "`count`, `crc`, `length`, `seconds` and `nanoseconds`."},
      {"first_count", kinds::or_auto(kinds::integer(0)),
       "The count of the stream's first frame; 0 by default. With auto, it follows from the first that "
       "arrives."},
      {"check", kinds::one_of({"auto", "crc", "marks", "none"}),
       "How holes and laps are found: auto takes the CRC if there is one. With none, damaged frames pass.",
       "auto"},
      {"packet_bytes", kinds::integer(kMarkBytes, 4096),
       "From one mark to the next; by default 8 on UC, and 256 on RC. No packet but a frame's last may carry "
       "less."},
      {"message_bytes", kinds::integer(1, kLongestSlot),
       "The length of each SEND, if a frame takes several."},
      {"stride", kinds::integer(1, kLongestSlot),
       "From one slot to the next. By default, the least multiple of 256 bytes that will do."}};
}

Layout layout_from(const Options& options, std::size_t frame_bytes, std::uint32_t usual_slots) {
  Layout layout{.reliable = options.get<std::string>("transport") == "rc",
                .by_send = options.get<std::string>("mode") == "send",
                .frame_bytes = frame_bytes,
                .count_bits = Range{0, kImmediateBits}};
  if (options.given("preset")) {
    if (layout.by_send) throw KeyError("mode", "Holoscan Sensor Bridge writes; leave this key out");
    apply_holoscan(layout);
  }
  read_immediate(options, layout);
  read_trailer(options, layout);
  if (options.given("first_count")) layout.first_count = find_size(options, "first_count");
  if (options.given("message_bytes") && !layout.by_send)
    throw KeyError("message_bytes", "is for 'mode: send'; set that, or leave this key out");
  layout.message_bytes = find_size(options, "message_bytes").value_or(layout.used_bytes());
  check_notices(layout);
  choose_checks(options, layout);
  size_ring(options, usual_slots, layout);
  if (layout.uses_marks()) check_marks(options, layout);
  return layout;
}

}  // namespace framewire::roce
