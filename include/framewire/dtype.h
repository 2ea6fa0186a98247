#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace framewire {

/// The type of a frame's elements. The values are those on the wire.
enum class DType : std::uint8_t {
  u8 = 1,
  i8 = 2,
  u16 = 3,
  i16 = 4,
  u32 = 5,
  i32 = 6,
  f32 = 7,
  f64 = 8,
  cu8 = 9,
  ci8 = 10,
  ci16 = 11,
  cf32 = 12,
  cf64 = 13,
  u64 = 14,
  i64 = 15,
};

/// The letters are NumPy's.
enum class NumberKind : char { unsigned_integer = 'u', signed_integer = 'i', floating = 'f' };

struct DTypeTraits {
  DType dtype;
  std::string_view name;
  std::string_view numpy_name;
  NumberKind kind;
  std::size_t component_bytes;
  bool complex;

  std::size_t bytes() const { return complex ? 2 * component_bytes : component_bytes; }
};

const DTypeTraits& traits_of(DType dtype);
inline std::string_view name_of(DType dtype) { return traits_of(dtype).name; }
inline std::size_t size_of(DType dtype) { return traits_of(dtype).bytes(); }
/// The value of a sample that stands for no signal, unless its stream says otherwise.
double usual_zero(DType dtype);

std::optional<DType> find_dtype(NumberKind kind, std::size_t component_bytes, bool complex);
std::optional<DType> dtype_from_code(std::uint8_t code);
/// Takes our names and NumPy's ("uint16", "<u2"), in any case.
std::optional<DType> parse_dtype(std::string_view text);
std::vector<std::string> dtype_names();

/// Of a real C++ type.
template <class T>
DType dtype_of() {
  constexpr NumberKind kWhole =
      std::is_signed_v<T> ? NumberKind::signed_integer : NumberKind::unsigned_integer;
  return find_dtype(std::is_floating_point_v<T> ? NumberKind::floating : kWhole, sizeof(T), false).value();
}

/// Calls `visit` with a value of the C++ type of one component of `dtype`.
template <class Visit>
decltype(auto) visit_component(DType dtype, Visit&& visit) {
  switch (dtype) {
    case DType::u8:
    case DType::cu8:
      return visit(std::uint8_t{});
    case DType::i8:
    case DType::ci8:
      return visit(std::int8_t{});
    case DType::u16:
      return visit(std::uint16_t{});
    case DType::i16:
    case DType::ci16:
      return visit(std::int16_t{});
    case DType::u32:
      return visit(std::uint32_t{});
    case DType::i32:
      return visit(std::int32_t{});
    case DType::u64:
      return visit(std::uint64_t{});
    case DType::i64:
      return visit(std::int64_t{});
    case DType::f32:
    case DType::cf32:
      return visit(float{});
    case DType::f64:
    case DType::cf64:
      break;
  }
  return visit(double{});
}

}  // namespace framewire
