#include "framewire/dtype.h"

#include <fmt/core.h>

#include <array>

#include "pipeline/base/core/text.h"

namespace framewire {
namespace {

using enum NumberKind;

// In the order of their codes.
constexpr std::array<DTypeTraits, 15> kTypes{{
    {DType::u8, "u8", "uint8", unsigned_integer, 1, false},
    {DType::i8, "i8", "int8", signed_integer, 1, false},
    {DType::u16, "u16", "uint16", unsigned_integer, 2, false},
    {DType::i16, "i16", "int16", signed_integer, 2, false},
    {DType::u32, "u32", "uint32", unsigned_integer, 4, false},
    {DType::i32, "i32", "int32", signed_integer, 4, false},
    {DType::f32, "f32", "float32", floating, 4, false},
    {DType::f64, "f64", "float64", floating, 8, false},
    {DType::cu8, "cu8", "cu8", unsigned_integer, 1, true},
    {DType::ci8, "ci8", "ci8", signed_integer, 1, true},
    {DType::ci16, "ci16", "ci16", signed_integer, 2, true},
    {DType::cf32, "cf32", "complex64", floating, 4, true},
    {DType::cf64, "cf64", "complex128", floating, 8, true},
    {DType::u64, "u64", "uint64", unsigned_integer, 8, false},
    {DType::i64, "i64", "int64", signed_integer, 8, false},
}};

bool has_numpy_code(const DTypeTraits& type, std::string_view code) {
  if (type.complex && type.kind != floating) return false;
  return code == fmt::format("{}{}", type.complex ? 'c' : static_cast<char>(type.kind), type.bytes());
}

}  // namespace

const DTypeTraits& traits_of(DType dtype) { return kTypes.at(static_cast<std::size_t>(dtype) - 1); }

double usual_zero(DType dtype) {
  const DTypeTraits& type = traits_of(dtype);
  if (type.kind != NumberKind::unsigned_integer) return 0;
  // An RTL-SDR's zero lies between two codes; wider converters use offset binary proper.
  return type.component_bytes == 1 ? 127.5
                                   : static_cast<double>(std::uint64_t{1} << (8 * type.component_bytes - 1));
}

std::optional<DType> find_dtype(NumberKind kind, std::size_t component_bytes, bool complex) {
  for (const auto& type : kTypes) {
    if (type.kind == kind && type.component_bytes == component_bytes && type.complex == complex)
      return type.dtype;
  }
  return std::nullopt;
}

std::optional<DType> dtype_from_code(std::uint8_t code) {
  if (code < 1 || code > kTypes.size()) return std::nullopt;
  return kTypes.at(code - 1).dtype;
}

std::optional<DType> parse_dtype(std::string_view text) {
  const std::string name = lowercase(trimmed(text));
  // Our names count bits and NumPy's codes bytes: "u8" is ours, "<u8" is NumPy's.
  for (const auto& type : kTypes) {
    if (name == type.name || name == type.numpy_name) return type.dtype;
  }
  const bool marked = name.starts_with('<') || name.starts_with('|') || name.starts_with('=');
  for (const auto& type : kTypes) {
    if (has_numpy_code(type, std::string_view(name).substr(marked ? 1 : 0))) return type.dtype;
  }
  return std::nullopt;
}

std::vector<std::string> dtype_names() {
  std::vector<std::string> names;
  names.reserve(kTypes.size());
  for (const auto& type : kTypes) names.emplace_back(type.name);
  return names;
}

}  // namespace framewire
