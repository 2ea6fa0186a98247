// A CBF file is CIF text, in which each image is a binary section with a MIME header.
#include "stages/formats/cbf.h"

#include <fmt/core.h>
#include <openssl/evp.h>

#include <array>
#include <cstring>

#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/text.h"
#include "stages/formats/detector_header.h"
#include "stages/formats/image_blocks.h"

namespace framewire {
namespace {

constexpr std::string_view kCbfBoundary = "--CIF-BINARY-FORMAT-SECTION--";
constexpr std::string_view kCbfDataMark = "\x0c\x1a\x04\xd5";
constexpr std::size_t kLongestCbfText = 8 * kMiB;

/// Takes the next difference. The lowest number of each width says that one of twice the width follows.
template <class Delta, class... Wider>
bool take_delta(std::span<const std::byte>& stored, std::uint64_t& value) {
  Delta delta = 0;
  if (stored.size() < sizeof delta) return false;
  std::memcpy(&delta, stored.data(), sizeof delta);
  stored = stored.subspan(sizeof delta);
  if constexpr (sizeof...(Wider) > 0) {
    if (delta == std::numeric_limits<Delta>::min()) [[unlikely]]
      return take_delta<Wider...>(stored, value);
  }
  value += static_cast<std::uint64_t>(std::int64_t{delta});
  return true;
}

/// Sums wrap around at the pixels' width, so their sign does not matter.
template <std::size_t kPixelBytes>
bool decode_byte_offset(std::span<const std::byte> stored, std::span<std::byte> pixels) {
  std::uint64_t value = 0;
  for (std::size_t at = 0; at < pixels.size(); at += kPixelBytes) {
    if (!take_delta<std::int8_t, std::int16_t, std::int32_t, std::int64_t>(stored, value)) return false;
    std::memcpy(&pixels[at], &value, kPixelBytes);
  }
  return true;
}

/// `digest` is base64 in lower case. A system that forbids MD5 checks nothing.
bool has_md5(std::span<const std::byte> bytes, std::string_view digest) {
  std::array<unsigned char, 16> sum{};
  if (digest.size() != 24 ||
      EVP_Digest(bytes.data(), bytes.size(), sum.data(), nullptr, EVP_md5(), nullptr) == 0)
    return true;
  std::array<unsigned char, 25> text{};
  EVP_EncodeBlock(text.data(), sum.data(), sum.size());
  return lowercase(reinterpret_cast<const char*>(text.data())) == digest;
}

HeaderFields mime_fields(const std::filesystem::path& path, std::string_view text) {
  HeaderFields fields(path);
  for (std::string line : split(text, '\n')) {
    std::erase(line, '"');
    // A parameter of Content-Type, on its line or the next.
    for (const std::string& part : split(line, ';')) {
      if (const std::size_t end = part.find_first_of(":="); end != std::string::npos)
        fields.set(part.substr(0, end), part.substr(end + 1));
    }
  }
  return fields;
}

/// From such as "signed 32-bit integer" or "signed 64-bit real IEEE".
DType cbf_dtype(const std::filesystem::path& path, const std::string& type) {
  if (type.empty()) return DType::u32;
  for (const std::size_t bytes : {1, 2, 4, 8}) {
    std::optional<DType> dtype;
    if (type == fmt::format("unsigned {}-bit integer", 8 * bytes))
      dtype = find_dtype(NumberKind::unsigned_integer, bytes, false);
    if (type == fmt::format("signed {}-bit integer", 8 * bytes))
      dtype = find_dtype(NumberKind::signed_integer, bytes, false);
    if (type == fmt::format("signed {}-bit real ieee", 8 * bytes))
      dtype = find_dtype(NumberKind::floating, bytes, false);
    if (dtype) return *dtype;
  }
  throw_bad_file(
      path, fmt::format("holds elements of type '{}'; save it with integers or floats", printable(type)));
}

ImageBlock cbf_block(const std::filesystem::path& path, const HeaderFields& fields, std::uint64_t offset) {
  const std::string compression = fields.text("conversions");
  const bool byte_offset = compression == "x-cbf_byte_offset";
  if (!byte_offset && !compression.empty() && compression != "x-cbf_none") {
    throw_bad_file(path,
                   fmt::format("uses the compression {}; convert it to byte-offset, as with cif2cbf -c b",
                               printable(compression)));
  }
  ImageBlock block{.format = {{fields.count("X-Binary-Size-Second-Dimension"),
                               fields.count("X-Binary-Size-Fastest-Dimension")},
                              cbf_dtype(path, fields.text("X-Binary-Element-Type"))},
                   .images = std::max<std::uint64_t>(1, fields.count("X-Binary-Size-Third-Dimension", 1)),
                   .offset = offset,
                   .stored_bytes = fields.count("X-Binary-Size")};
  const DTypeTraits& type = traits_of(block.format.dtype);
  const std::uint64_t elements = element_count({block.images, block.format.elements()});
  if (fields.count("X-Binary-Number-of-Elements", elements) != elements ||
      (byte_offset ? block.stored_bytes < elements || type.kind == NumberKind::floating
                   : block.stored_bytes != block.bytes()))
    throw_bad_file(path, "has a damaged header: its sizes and type do not agree; export it again");
  // Differences are little-endian on any machine.
  block.big_endian = !byte_offset && fields.text("X-Binary-Element-Byte-Order") == "big_endian";
  block.decode = [byte_offset, bytes = type.bytes(), digest = fields.text("Content-MD5")](
                     std::span<const std::byte> stored, std::span<std::byte> pixels) {
    if (!has_md5(stored, digest)) return false;
    if (!byte_offset) {
      std::ranges::copy(stored, pixels.begin());
      return true;
    }
    if (bytes <= 2) return (bytes == 1 ? decode_byte_offset<1> : decode_byte_offset<2>)(stored, pixels);
    return (bytes == 4 ? decode_byte_offset<4> : decode_byte_offset<8>)(stored, pixels);
  };
  return block;
}

/// For the text that is left when there is no more binary data.
void check_cbf_end(const InputFile& file, std::uint64_t at, std::string_view text) {
  const std::size_t boundary = text.rfind(kCbfBoundary);
  const bool section_open = boundary != std::string_view::npos &&
                            !text.substr(boundary + kCbfBoundary.size()).starts_with('-') &&
                            boundary + kCbfBoundary.size() < text.size();
  const std::string encoding = mime_fields(file.path(), text).text("Content-Transfer-Encoding");
  if (!encoding.empty() && !std::string_view("binary").starts_with(encoding)) {
    throw_bad_file(file.path(),
                   fmt::format("has its image as {} text; convert it to binary, as with cif2cbf -e n",
                               printable(encoding)));
  }
  if (section_open || (at == 0 && text.starts_with("###CBF")))
    throw FileCutShort(file.path(), "it ends before an image's pixels");
  if (at == 0 || file.rest(at) > text.size())
    throw_bad_file(file.path(),
                   "is not a CBF file, or is damaged; export it again, or give it its format's extension");
}

}  // namespace

std::unique_ptr<ArrayReader> read_cbf(InputFile file) {
  std::uint64_t at = 0;
  InvalidRule rule;
  auto array = read_image_blocks(std::move(file), [&](const InputFile& input) -> std::optional<ImageBlock> {
    const std::string text = input.text_through(at, kCbfDataMark, kLongestCbfText);
    if (!text.ends_with(kCbfDataMark)) {
      check_cbf_end(input, at, text);
      return std::nullopt;
    }
    const std::string_view mime =
        std::string_view(text).substr(std::min(text.rfind(kCbfBoundary), text.size()));
    ImageBlock block = cbf_block(input.path(), mime_fields(input.path(), mime), at + text.size());
    if (at == 0) rule = rule_of_detector(text, block.format.dtype);
    at = block.offset + block.stored_bytes;
    return block;
  });
  if (!rule.empty()) rule.store(array->attributes);
  return array;
}

}  // namespace framewire
