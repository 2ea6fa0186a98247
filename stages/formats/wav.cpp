#include "stages/formats/wav.h"

#include <fmt/core.h>
#include <pugixml.hpp>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "pipeline/base/core/limits.h"
#include "stages/attribute_names.h"
#include "stages/formats/sample_runs.h"

namespace framewire {
namespace {

constexpr std::uint64_t kRiffChunkHead = 8;
/// More bytes of no known kind after the samples can only be further samples.
constexpr std::uint64_t kLongestWavTrailer = 64 * kKiB;

/// Little-endian, and 0 where `bytes` is too short.
template <class T>
T riff_number(std::string_view bytes, std::size_t offset) {
  T number = 0;
  if (offset + sizeof number <= bytes.size()) std::memcpy(&number, &bytes[offset], sizeof number);
  return number;
}

struct WavChunks {
  std::string format;
  std::string auxi;
  /// Of the samples. `bytes` may reach past the end of the file.
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
  /// As in SampleMarks.
  std::string warning;
};

bool has_riff_chunk_at(const InputFile& file, std::uint64_t offset) {
  const std::string head = file.text(offset, kRiffChunkHead);
  const auto is_name = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == ' ' || letter == '_';
  };
  // 8-bit samples can look like a name, but hardly like a length under 16 MiB.
  return head.size() == kRiffChunkHead && std::all_of(head.begin(), head.begin() + 4, is_name) &&
         head[7] == 0;
}

/// Whether the file ends at `offset`, or goes on with a chunk or a tag.
bool wav_samples_end_at(const InputFile& file, std::uint64_t offset) {
  const std::string tag = file.text(offset, kRiffChunkHead);
  return tag.empty() || has_riff_chunk_at(file, offset) || tag.starts_with("ID3") || tag == "APETAGEX" ||
         (tag.starts_with("TAG") && file.rest(offset) == 128);
}

/// Judged by its two ends, as a file that was made ahead can have gigabytes.
bool is_wav_padding(const InputFile& file, std::uint64_t offset) {
  const std::uint64_t last = file.size() - std::min(file.rest(offset), kLongestWavTrailer);
  return (file.text(offset, kLongestWavTrailer) + file.text(last, kLongestWavTrailer))
             .find_first_not_of('\0') == std::string::npos;
}

bool is_stand_in_length(std::uint64_t stated) {
  const auto just_under = [&](std::uint64_t limit) { return stated < limit && limit - stated <= 4 * kKiB; };
  return just_under(2 * kGiB) || just_under(4 * kGiB) || stated == 2 * kGiB || stated >= INT64_MAX;
}

/// A recorder that was stopped leaves 0, a stand-in or an old length, and one past 4 GiB may let it wrap.
void measure_wav_samples(const InputFile& file, std::uint64_t stated, WavChunks& found) {
  const std::uint64_t rest = file.rest(found.offset);
  found.bytes = stated > rest ? stated : stated + (rest - stated) / (4 * kGiB) * (4 * kGiB);
  if (found.bytes != stated)
    found.warning = "has a length that wrapped at 4 GiB, so more samples are read than it states";
  const std::uint64_t end = found.offset + std::min(found.bytes, rest);
  // Not every writer pads an odd length.
  if (stated <= rest && (wav_samples_end_at(file, end) || wav_samples_end_at(file, end + stated % 2))) return;
  if (stated > rest ? !is_stand_in_length(stated) : stated > 0) {
    if (is_wav_padding(file, end)) return;
    if (file.rest(end) <= std::min(found.bytes, kLongestWavTrailer)) {
      found.warning = "has bytes after its samples that are no chunk or tag, and those are left out";
      return;
    }
  }
  found.bytes = rest;
  found.warning = "has a length that was left unfinished, so its samples are read to the end of the file";
}

WavChunks find_wav_chunks(const InputFile& file) {
  constexpr int kMostChunks = 1000;
  file.require(0, 12);
  const std::string start = file.text(0, 12);
  if (start.starts_with("RIFX"))
    throw_bad_file(file.path(), "is a big-endian WAV file; convert it to a usual one");
  if (!start.ends_with("WAVE") ||
      !(start.starts_with("RIFF") || start.starts_with("RF64") || start.starts_with("BW64")))
    throw_bad_file(file.path(), "is not a WAV file; export it again, or give it its format's extension");
  WavChunks found;
  std::optional<std::uint64_t> long_length;
  std::uint64_t at = start.size();
  for (int count = 0; count < kMostChunks && file.rest(at) >= kRiffChunkHead; ++count) {
    const std::string head = file.text(at, kRiffChunkHead);
    std::uint64_t length = riff_number<std::uint32_t>(head, 4);
    at += kRiffChunkHead;
    const auto body = [&] { return file.text(at, std::min<std::uint64_t>(length, 64 * kKiB)); };
    if (head.starts_with("fmt ")) found.format = body();
    if (head.starts_with("auxi")) found.auxi = body();
    if (head.starts_with("ds64")) long_length = riff_number<std::uint64_t>(body(), 8);
    if (head.starts_with("data") && found.offset == 0) {
      found.offset = at;
      measure_wav_samples(file, length == UINT32_MAX ? long_length.value_or(length) : length, found);
      length = found.bytes;
    }
    at += length + length % 2;
  }
  if (found.offset == 0) throw FileCutShort(file.path(), "it ends before its samples");
  return found;
}

/// SpectraVue, SDR#, HDSDR and SDRuno put it after two times of 16 bytes. SDR Console writes XML instead.
double auxi_frequency(std::string_view auxi) {
  const auto year = riff_number<std::uint16_t>(auxi, 0);
  if (year == 0 || (year >= 1900 && year < 2200)) return riff_number<std::uint32_t>(auxi, 32);
  pugi::xml_document document;
  document.load_buffer(auxi.data(), auxi.size());
  return document.document_element().child("Definition").attribute("RadioCenterFreq").as_double();
}

/// For signed integers of `kStoredBytes`, which no frame has alone or in pairs.
template <std::size_t kStoredBytes, class Wide>
Widening pcm_widening(DType dtype) {
  return {dtype, size_of(dtype) / sizeof(Wide) * kStoredBytes, size_of(dtype),
          [](std::span<const std::byte> stored, std::span<std::byte> wide) {
            for (std::size_t i = 0; i < stored.size() / kStoredBytes; ++i) {
              std::uint32_t bits = 0;
              std::memcpy(&bits, &stored[i * kStoredBytes], kStoredBytes);
              constexpr int kSpare = 32 - 8 * kStoredBytes;
              const auto value = static_cast<Wide>(static_cast<std::int32_t>(bits << kSpare) >> kSpare);
              std::memcpy(&wide[i * sizeof value], &value, sizeof value);
            }
          }};
}

std::unique_ptr<ArrayReader> read_wav_samples(InputFile file, std::uint64_t offset, const Shape& shape,
                                              NumberKind kind, std::size_t bytes, bool complex) {
  if (const auto dtype = find_dtype(kind, bytes, complex))
    return read_contiguous(std::move(file), offset, *dtype, shape);
  Widening widening = pcm_widening<3, std::int32_t>(DType::i32);
  if (complex)
    widening = bytes == 3 ? pcm_widening<3, float>(DType::cf32) : pcm_widening<4, double>(DType::cf64);
  auto stored =
      read_contiguous(std::move(file), offset, DType::u8, {element_count(shape), widening.stored_granule});
  return read_widened(std::move(stored), shape, std::move(widening));
}

NumberKind wav_number_kind(const InputFile& file, std::string_view format, std::size_t bytes) {
  enum Coding : std::uint16_t { kPcm = 1, kFloat = 3, kExtensible = 0xfffe };
  auto coding = riff_number<std::uint16_t>(format, 0);
  if (coding == kExtensible) coding = riff_number<std::uint16_t>(format, 24);
  if (coding == kPcm && bytes <= 4)
    return bytes == 1 ? NumberKind::unsigned_integer : NumberKind::signed_integer;
  if (coding == kFloat && (bytes == 4 || bytes == 8)) return NumberKind::floating;
  throw_bad_file(
      file.path(),
      fmt::format("has {}-bit samples in WAV's format {:#x}; save it as PCM of up to 32 bits, or as floats",
                  riff_number<std::uint16_t>(format, 14), coding));
}

}  // namespace

std::unique_ptr<ArrayReader> read_wav(InputFile file) {
  const WavChunks chunks = find_wav_chunks(file);
  const std::uint64_t channels = riff_number<std::uint16_t>(chunks.format, 2);
  const std::size_t bytes = (riff_number<std::uint16_t>(chunks.format, 14) + 7U) / 8;
  const NumberKind kind = wav_number_kind(file, chunks.format, bytes);
  const std::uint64_t sample_bytes = channels * bytes;
  if (sample_bytes == 0 || sample_bytes != riff_number<std::uint16_t>(chunks.format, 12))
    throw_bad_file(file.path(), "has a damaged header: its channels and sizes do not agree; export it again");

  const std::uint64_t declared = chunks.bytes / sample_bytes;
  Shape shape{std::min(declared, file.rest(chunks.offset) / sample_bytes)};
  if (channels > 2) shape.push_back(channels);
  const FileCutShort cut(file.path(), fmt::format("it has {} of its {} samples", shape[0], declared));
  auto samples = read_wav_samples(std::move(file), chunks.offset, shape, kind, bytes, channels == 2);
  samples->channels = channels > 2 ? channels : 1;
  if (shape[0] < declared || declared == 0) samples->shortfall = cut.what();
  if (const auto rate = riff_number<std::uint32_t>(chunks.format, 4); rate > 0)
    set_number(samples->attributes, kSampleRateAttribute, rate);
  if (const double centre = auxi_frequency(chunks.auxi); centre > 0 && std::isfinite(centre))
    set_number(samples->attributes, kCarrierAttribute, centre);
  const auto marks = std::make_shared<SampleMarks>();
  marks->marks.push_back({.frequency = number_in(samples->attributes, kCarrierAttribute)});
  marks->rate = number_in(samples->attributes, kSampleRateAttribute);
  marks->warning = chunks.warning;
  samples->marks = marks;
  return samples;
}

}  // namespace framewire
