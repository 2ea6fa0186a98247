#include "pipeline/transport/protocol/messages.h"

#include <fmt/core.h>

#include <algorithm>

#include "pipeline/base/core/limits.h"

namespace framewire::protocol {

const char* name_of(const Body& body) {
  constexpr std::array<const char*, std::variant_size_v<Body>> kNames{
      "hello",   "accept", "refuse", "credits",   "ack",         "gap",    "heartbeat", "stop",  "end",
      "totals",  "abort",  "resend", "return",    "challenge",   "proof",  "settled",   "floor", "bye",
      "account", "doubts", "lost",   "attribute", "declaration", "fields", "identity",  "join",  "landed"};
  return kNames.at(body.index());
}

Hello hello_for(const StreamInfo& stream) {
  Hello hello;
  hello.stream_identity = stream.identity;
  hello.first_id = stream.first_id;
  hello.expected_frames = stream.expected_frames.value_or(kUnspecified);
  // No element type, so that a receiver that knows no tables cannot take one for an array.
  hello.dtype = stream.format.is_table() ? 0 : static_cast<std::uint8_t>(stream.format.dtype);
  hello.rank = static_cast<std::uint8_t>(stream.format.shape.size());
  std::ranges::copy(stream.format.shape, hello.shape.begin());
  hello.stream_name = stream.name;
  hello.metadata = stream.metadata;
  hello.attributes = stream.attributes;
  hello.fields.assign(stream.fields.begin() + (has_bands(stream.fields) ? 1 : 0), stream.fields.end());
  hello.columns = stream.format.table;
  hello.features = (hello.fields.empty() ? 0U : kFields) |
                   (stream.format.is_compressed() ? kCompressed : 0U) |
                   (stream.format.is_table() ? kTables : 0U);
  return hello;
}

StreamInfo stream_of(const Hello& hello) {
  const auto dtype = (hello.features & kTables) != 0 ? DType::u8 : dtype_from_code(hello.dtype);
  if (!dtype) throw InputError(fmt::format("the element type {} is unknown here", hello.dtype));
  if (hello.rank > kMaxRank)
    throw InputError(fmt::format("a frame has 1 to {} axes, not {}", kMaxRank, hello.rank));
  if (hello.first_id >= kIdLimit) throw InputError("frame IDs must stay below 2^63");
  StreamInfo stream;
  stream.identity = hello.stream_identity;
  stream.name = hello.stream_name;
  stream.metadata = hello.metadata;
  stream.attributes = hello.attributes;
  stream.format = {Shape(hello.shape.begin(), hello.shape.begin() + hello.rank), *dtype};
  if ((hello.features & kCompressed) != 0) stream.format.codec = Codec::bslz4;
  if ((hello.features & kTables) != 0) stream.format.table = hello.columns;
  if ((hello.features & kTables) != 0 && (hello.columns.empty() || stream.format.is_compressed()))
    throw InputError("a table has at least one column, and is not compressed");
  stream.format.validate();
  if (implies_bands(stream.attributes)) stream.fields.push_back({kMissingBandsField, DType::u64});
  if ((hello.features & kFields) != 0) std::ranges::copy(hello.fields, std::back_inserter(stream.fields));
  if (has_bands(hello.fields))
    throw InputError("missing_bands is in a frame's header, and is not to be declared");
  check_fields(stream.fields);
  stream.first_id = hello.first_id;
  if (hello.expected_frames != kUnspecified) stream.expected_frames = hello.expected_frames;
  stream.resumable = (hello.features & kResume) != 0;
  stream.continued = hello.continued != 0;
  return stream;
}

std::optional<Refuse> objection_to(const Hello& hello) {
  if (hello.oldest_version > kVersion || hello.newest_version < kVersion) {
    return Refuse{RefusalCode::version,
                  fmt::format("the sender speaks protocol versions {} to {}, and the receiver {}; "
                              "update the older end",
                              hello.oldest_version, hello.newest_version, kVersion)};
  }
  try {
    stream_of(hello);
    return std::nullopt;
  } catch (const InputError& error) {
    return Refuse{RefusalCode::stream, error.what()};
  }
}

std::uint32_t features_on_offer(const Hello& hello) {
  const bool checked = checksum_on_offer(hello) != ChecksumKind::none;
  return hello.features & (kResume | kBands | kAccounts | kFields | kVaryingLength |
                           (checked ? kChecksums | kFastChecksums : 0U));
}

ChecksumKind checksum_on_offer(const Hello& hello) {
  if ((hello.features & kChecksums) == 0) return ChecksumKind::none;
  if ((hello.features & kFastChecksums) != 0) return ChecksumKind::xxh3;
  return hello.checksum_kind <= ChecksumKind::xxh3 ? hello.checksum_kind : ChecksumKind::none;
}

bool continues(const StreamInfo& offered, const StreamInfo& stream) {
  const auto bands = [](const StreamInfo& one) { return attributes_under(one.attributes, kBandPrefix); };
  const auto maps = [](const StreamInfo& one) { return attributes_under(one.attributes, kMapPrefix); };
  // An earlier release names no maps.
  const bool same_maps = maps(stream).empty() || maps(offered).empty() || maps(offered) == maps(stream);
  // Fields that the stream lacks can be left out.
  const bool has_fields = hello_for(stream).fields.empty() || offered.fields == stream.fields;
  return has_fields && offered.resumable && stream.resumable && offered.format == stream.format &&
         offered.first_id == stream.first_id && same_maps &&
         (offered.identity == stream.identity || share_bands(bands(offered), bands(stream)));
}

void check_ids(Range ids) {
  if (ids.first >= kIdLimit || ids.count > kIdLimit - ids.first)
    throw Violation(Rule::ids, "frame IDs must stay below 2^63");
}

void check_holes(const RangeSet& ids, std::size_t limit) {
  if (ids.range_count() > limit)
    throw Violation(
        Rule::ids,
        fmt::format("too many frame IDs were left out without a gap message: over {} runs", limit));
}

}  // namespace framewire::protocol
