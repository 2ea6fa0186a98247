#include "stages/formats/npy.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/text.h"
#include "stages/formats/half_float.h"
#include "stages/formats/raw.h"

namespace framewire {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kLongestHeader = 64 * kKiB;

[[noreturn]] void throw_malformed(std::string_view key) {
  throw InputError(fmt::format("has a damaged header: no valid '{}'", key));
}

/// What follows `'key':` in the dictionary.
std::string_view value_of(std::string_view header, std::string_view key) {
  const std::size_t name = header.find(fmt::format("'{}'", key));
  const std::size_t colon = name == std::string_view::npos ? name : header.find(':', name);
  if (colon == std::string_view::npos) throw_malformed(key);
  return trimmed(header.substr(colon + 1));
}

std::string_view enclosed(std::string_view value, char open, char close, std::string_view key) {
  const std::size_t end = value.find(close, 1);
  if (!value.starts_with(open) || end == std::string_view::npos) throw_malformed(key);
  return value.substr(1, end - 1);
}

std::optional<DType> parse_code(std::string_view code) {
  if (code == "|b1") return DType::u8;
  if (code.size() < 3) return std::nullopt;
  return parse_dtype("<" + std::string(code.substr(1)));
}

struct NpyHeader {
  DType dtype = DType::u8;
  bool big_endian = false;
  /// Half floats, stored as `dtype`.
  bool half = false;
  bool fortran_order = false;
  Shape shape;
};

void parse_type(std::string_view value, NpyHeader& header) {
  std::optional<DType> dtype;
  std::string described;
  if (value.starts_with('[')) {
    // [('re', '<i2'), ('im', '<i2')]: the codes are the fourth and eighth pieces between quotes.
    described = enclosed(value, '[', ']', "descr");
    const auto pieces = split(described, '\'');
    const auto part = pieces.size() == 9 && pieces[3] == pieces[7] && pieces[8] == ")" ? parse_code(pieces[3])
                                                                                       : std::nullopt;
    if (part && !traits_of(*part).complex) {
      dtype = find_dtype(traits_of(*part).kind, size_of(*part), true);
      header.big_endian = pieces[3].starts_with('>');
    }
  } else {
    described = enclosed(value, '\'', '\'', "descr");
    header.half = described == "<f2" || described == ">f2";
    dtype = header.half ? DType::u16 : parse_code(described);
    header.big_endian = described.starts_with('>');
  }
  if (!dtype) {
    throw InputError(
        fmt::format("holds elements of type {}; save it as one of {}", described, join(dtype_names(), ", ")));
  }
  header.dtype = *dtype;
}

std::string type_description(DType dtype) {
  const DTypeTraits& type = traits_of(dtype);
  if (type.complex && type.kind == NumberKind::floating) return fmt::format("'<c{}'", type.bytes());
  std::string code = fmt::format("'{}{}{}'", type.component_bytes == 1 ? '|' : '<',
                                 static_cast<char>(type.kind), type.component_bytes);
  return type.complex ? fmt::format("[('re', {0}), ('im', {0})]", code) : code;
}

class NpyWriter final : public ArrayWriter {
 public:
  NpyWriter(OutputFile& file, FrameFormat format)
      : file_(file),
        format_(std::move(format)),
        header_bytes_(written_npy_header_bytes(file.path(), format_)),
        frames_(whole_frames_after(header_bytes_, file, format_, UINT64_MAX).count) {
    write_header();
  }

  void append(const std::byte* frame) override {
    file_.append(std::span(frame, format_.bytes()));
    ++frames_;
  }

  void complete() override { write_header(); }

 private:
  void write_header() {
    std::string axes = std::to_string(frames_);
    for (const std::uint64_t axis : format_.shape) axes += fmt::format(", {}", axis);
    const std::size_t dictionary_bytes = header_bytes_ - kMagic.size() - 4;
    std::string header(kMagic);
    header += {'\x01', '\x00', static_cast<char>(dictionary_bytes), static_cast<char>(dictionary_bytes >> 8)};
    header += fmt::format("{{'descr': {}, 'fortran_order': False, 'shape': ({}), }}",
                          type_description(format_.dtype), axes);
    header.resize(header_bytes_ - 1, ' ');
    header += '\n';
    file_.write_at(0, std::as_bytes(std::span(header)));
  }

  OutputFile& file_;
  FrameFormat format_;
  std::size_t header_bytes_;
  std::uint64_t frames_;
};

/// Reads the Python dictionary that describes the array.
NpyHeader parse_npy_header(std::string_view text) {
  NpyHeader header;
  parse_type(value_of(text, "descr"), header);
  header.fortran_order = value_of(text, "fortran_order").starts_with("True");
  for (std::string axis : split(enclosed(value_of(text, "shape"), '(', ')', "shape"), ',')) {
    // Python 2 wrote 4096L.
    std::erase(axis, 'L');
    if (trimmed(axis).empty()) continue;
    const auto length = parse_integer(axis);
    if (!length || *length < 0) throw_malformed("shape");
    header.shape.push_back(static_cast<std::uint64_t>(*length));
  }
  return header;
}

}  // namespace

std::unique_ptr<ArrayReader> read_npy(InputFile file) {
  std::array<char, 12> start{};
  file.read(0, std::as_writable_bytes(std::span(start)));
  if (!std::string_view(start.data(), start.size()).starts_with(kMagic)) {
    throw_bad_file(file.path(),
                   "is not a .npy file; save it with numpy.save, or give it its format's extension");
  }
  const std::size_t length_bytes = start[kMagic.size()] == 1 ? 2 : 4;
  std::uint32_t length = 0;
  std::memcpy(&length, &start[kMagic.size() + 2], length_bytes);
  if (length > kLongestHeader) throw_bad_file(file.path(), "has a damaged header: it is too long");
  const std::size_t text_offset = kMagic.size() + 2 + length_bytes;
  std::string text(length, ' ');
  file.read(text_offset, std::as_writable_bytes(std::span(text)));

  NpyHeader header;
  try {
    header = parse_npy_header(text);
  } catch (const InputError& error) {
    throw_bad_file(file.path(), error.what());
  }
  const bool reversed = header.fortran_order && element_count(header.shape) > 0 &&
                        std::ranges::count_if(header.shape, [](auto axis) { return axis > 1; }) > 1;
  const std::uint64_t offset = text_offset + length;
  std::unique_ptr<ArrayReader> array;
  if (reversed) {
    std::string warning = undeclared_frames(file, offset, header.dtype, header.shape);
    std::ranges::reverse(header.shape);
    // In Fortran order, no frame of a file that was cut is whole.
    array = read_fortran_order(
        read_contiguous(std::move(file), offset, header.dtype, header.shape, header.big_endian));
    array->warning = std::move(warning);
  } else {
    array = read_what_is_whole(std::move(file), offset, header.dtype, header.shape, header.big_endian);
  }
  return header.half ? read_halves(std::move(array)) : std::move(array);
}

std::size_t written_npy_header_bytes(const std::filesystem::path& path, const FrameFormat& format) {
  // Room for any shape, so that the count can grow in place.
  constexpr std::size_t kUsualBytes = 192;
  std::uint16_t dictionary_bytes = 0;
  if (std::error_code error; is_regular_file(path, error))
    std::ifstream(path, std::ios::binary)
        .seekg(std::ssize(kMagic) + 2)
        .read(reinterpret_cast<char*>(&dictionary_bytes), 2);
  const std::size_t stated = kMagic.size() + 4 + dictionary_bytes;
  if (stated == kUsualBytes || stated == kDirectAlignment) return stated;
  return format.bytes() >= kLeastDirectBytes && format.bytes() % kDirectAlignment == 0 ? kDirectAlignment
                                                                                       : kUsualBytes;
}

std::unique_ptr<ArrayWriter> write_npy(OutputFile& file, const FrameFormat& format) {
  return std::make_unique<NpyWriter>(file, format);
}

}  // namespace framewire
