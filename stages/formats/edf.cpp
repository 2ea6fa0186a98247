// An EDF file is a row of blocks, each a header of `key = value ;` in braces and then its pixels.
#include "stages/formats/edf.h"

#include <fmt/core.h>
#include <zlib.h>

#include <cmath>
#include <map>

#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/text.h"
#include "stages/formats/detector_header.h"
#include "stages/formats/image_blocks.h"

namespace framewire {
namespace {

constexpr std::size_t kLongestEdfHeader = 8 * kMiB;

/// From `at` to the end of the line with the closing brace. Empty at the end of the file.
std::string edf_header_at(const InputFile& file, std::uint64_t at) {
  for (std::size_t most = kKiB;; most *= 2) {
    std::string text = file.text(at, most);
    const bool is_all = text.size() == file.rest(at);
    const std::size_t first = text.find_first_not_of(std::string_view(" \t\r\n\0", 5));
    if (first == std::string::npos && is_all) return {};
    if (first != std::string::npos && text[first] != '{') break;
    for (std::size_t end = text.find('}'); end != std::string::npos; end = text.find('}', end + 1)) {
      if (text.compare(end, 2, "}\n") == 0) return text.erase(end + 2);
      if (text.compare(end, 3, "}\r\n") == 0) return text.erase(end + 3);
    }
    if (is_all) throw FileCutShort(file.path(), "it ends inside a header");
    if (most >= kLongestEdfHeader) break;
  }
  if (at > 0)
    throw_bad_file(file.path(), fmt::format("is damaged: it has no header at byte {}; export it again", at));
  throw_bad_file(file.path(),
                 "is not in the ESRF Data Format; export it again, or give it its format's extension");
}

void add_edf_fields(HeaderFields& fields, std::string_view header) {
  for (const std::string& line : split(header.substr(header.find('{') + 1), '\n')) {
    for (const std::string& entry : split(line, ';')) {
      if (const std::size_t sign = entry.find('='); sign != std::string::npos)
        fields.set(entry.substr(0, sign), entry.substr(sign + 1));
    }
  }
}

DType edf_dtype(const std::filesystem::path& path, const std::string& name) {
  using enum DType;
  static const std::map<std::string, DType> types{
      {"unsignedbyte", u8},   {"unsigned8", u8},     {"unsignedchar", u8},
      {"signedbyte", i8},     {"signed8", i8},       {"signedchar", i8},
      {"unsignedshort", u16}, {"unsigned16", u16},   {"unsignedshortinteger", u16},
      {"signedshort", i16},   {"signed16", i16},     {"unsignedinteger", u32},
      {"unsigned32", u32},    {"unsignedlong", u32}, {"signedinteger", i32},
      {"signed32", i32},      {"signedlong", i32},   {"unsigned64", u64},
      {"signed64", i64},      {"floatvalue", f32},   {"float", f32},
      {"float32", f32},       {"floatieee32", f32},  {"doublevalue", f64},
      {"double", f64},        {"floatieee64", f64},  {"doubleieee64", f64}};
  const auto found = types.find(name);
  if (found != types.end()) return found->second;
  throw_bad_file(path, fmt::format("has the DataType '{}'; save it with integers or floats of up to 64 bits",
                                   printable(name)));
}

/// From zlib's packing or gzip's.
bool inflate_edf(std::span<const std::byte> stored, std::span<std::byte> pixels) {
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + 32) != Z_OK) return false;
  stream.next_in = const_cast<Bytef*>(reinterpret_cast<const Bytef*>(stored.data()));
  stream.avail_in = stored.size();
  stream.next_out = reinterpret_cast<Bytef*>(pixels.data());
  stream.avail_out = pixels.size();
  const bool whole = inflate(&stream, Z_FINISH) == Z_STREAM_END && stream.avail_out == 0;
  inflateEnd(&stream);
  return whole;
}

ImageBlock edf_block(const std::filesystem::path& path, const HeaderFields& fields, std::uint64_t offset) {
  if (fields.has("EDF_BinaryFileName"))
    throw_bad_file(path, "keeps its pixels in another file; save it as one");
  const std::string type = fields.text("DataType");
  ImageBlock block{.format = {{fields.count("Dim_2", 1), fields.count("Dim_1")}, edf_dtype(path, type)},
                   .images = element_count({fields.count("Dim_3", 1), fields.count("Dim_4", 1)}),
                   .offset = offset};
  block.stored_bytes = fields.count("EDF_BinarySize", 0);
  if (block.stored_bytes == 0) block.stored_bytes = fields.count("Size", 0);
  const std::string order = fields.text("ByteOrder");
  block.big_endian = order == "highbytefirst";
  if (!block.big_endian && order != "lowbytefirst" && size_of(block.format.dtype) > 1)
    throw_bad_file(path, "has a header with no valid ByteOrder; export it again");

  const std::string compression = fields.text("Compression");
  if (compression.starts_with("gzip") || compression.starts_with('z')) {
    block.decode = inflate_edf;
  } else if (compression.empty() || compression.starts_with("no") || compression == "uncompressed") {
    // Some programs mean their machine's own long.
    if (type.ends_with("long") && block.stored_bytes == 2 * block.bytes())
      block.format.dtype = block.format.dtype == DType::u32 ? DType::u64 : DType::i64;
    // The size may count padding, and some programs give too little.
    block.stored_bytes = std::max(block.stored_bytes, block.bytes());
  } else {
    throw_bad_file(path, fmt::format("uses the compression {}; save it with none", printable(compression)));
  }
  return block;
}

/// A Dummy of 0 means that there is none.
void add_dummy(InvalidRule& rule, const HeaderFields& fields, DType dtype) {
  const double dummy = parse_number(fields.text("Dummy")).value_or(0);
  if (dummy == 0) return;
  visit_component(dtype, [&]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    if (dummy < static_cast<double>(Limits::lowest()) || dummy >= static_cast<double>(Limits::max()) + 1 ||
        (Limits::is_integer && dummy != std::floor(dummy)))
      return;
    if (rule.empty()) rule = InvalidRule::usual_for(dtype);
    // What was equal so far is the type's maximum.
    if (rule.equal != dummy) rule.at_least = rule.equal;
    rule.equal = static_cast<double>(static_cast<T>(dummy));
  });
}

class EdfBlocks {
 public:
  explicit EdfBlocks(const std::filesystem::path& path) : general_(path) {}

  const InvalidRule& rule() const { return rule_; }
  bool rules_differ() const { return rules_differ_; }

  std::optional<ImageBlock> next(const InputFile& file) {
    const std::string header = edf_header_at(file, at_);
    if (header.empty()) {
      const std::int64_t declared = parse_integer(general_.text("EDF_DataBlocks")).value_or(0);
      if (blocks_ >= declared) return std::nullopt;
      throw FileCutShort(file.path(), fmt::format("it has {} of its {} blocks", blocks_, declared));
    }
    HeaderFields fields = general_;
    add_edf_fields(fields, header);
    const bool first = at_ == 0;
    at_ += header.size();
    if (first && fields.has("EDF_DataFormatVersion") && !fields.has("EDF_DataBlockID") &&
        fields.count("EDF_BinarySize", fields.count("Size", 0)) == 0) {
      for (const char* key :
           {"EDF_DataBlocks", "ByteOrder", "DataType", "Compression", "Dim_1", "Dim_2", "Dim_3", "Dummy"}) {
        if (fields.has(key)) general_.set(key, fields.text(key).substr(0, kKiB));
      }
      general_text_ = header;
      return next(file);
    }
    ImageBlock block = edf_block(file.path(), fields, at_);
    InvalidRule own = rule_of_detector(general_text_ + header, block.format.dtype);
    add_dummy(own, fields, block.format.dtype);
    const auto both = InvalidRule::either(rule_, own);
    rules_differ_ |= !both;
    rule_ = both.value_or(rule_);
    ++blocks_;
    at_ += std::min(block.stored_bytes, file.rest(at_));
    return block;
  }

 private:
  /// A first header without pixels gives defaults for the others.
  HeaderFields general_;
  std::string general_text_;
  std::uint64_t at_ = 0;
  std::int64_t blocks_ = 0;
  InvalidRule rule_;
  bool rules_differ_ = false;
};

}  // namespace

std::unique_ptr<ArrayReader> read_edf(InputFile file) {
  const std::filesystem::path path = file.path();
  EdfBlocks blocks(path);
  auto array = read_image_blocks(std::move(file), [&](const InputFile& input) { return blocks.next(input); });
  if (!blocks.rule().empty()) blocks.rule().store(array->attributes);
  if (blocks.rules_differ())
    array->doubts[kInvalidRuleAttribute] = fmt::format(
        "'{}' has frames with different Dummy values; give 'invalid', such as negative", path.string());
  return array;
}

}  // namespace framewire
