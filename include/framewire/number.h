#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <string>
#include <type_traits>

#include "framewire/dtype.h"

namespace framewire {

/// A field's value or a table's cell. It keeps every digit of an i64, a u64 or an f64.
class Number {
 public:
  Number() = default;
  template <class T>
    requires std::is_arithmetic_v<T>
  Number(T value) {  // NOLINT(*-explicit-*): a row is a list of plain numbers
    if constexpr (std::is_floating_point_v<T>) {
      *this = from_bits(DType::f64, std::bit_cast<std::uint64_t>(static_cast<double>(value)));
    } else {
      *this = from_bits(std::is_signed_v<T> ? DType::i64 : DType::u64, static_cast<std::uint64_t>(value));
    }
  }

  static Number from_bits(DType dtype, std::uint64_t bits) {
    Number number;
    number.dtype_ = dtype;
    number.bits_ = bits;
    return number;
  }

  /// i64, u64 or f64.
  DType dtype() const { return dtype_; }
  std::uint64_t bits() const { return bits_; }

  /// An integer type takes the nearest value towards 0 that it has, and 0 for NaN.
  template <class T>
  T as() const {
    const long double value = exact();
    if constexpr (std::is_integral_v<T>) {
      using Limits = std::numeric_limits<T>;
      if (value >= Limits::max()) return Limits::max();
      if (value <= Limits::lowest()) return Limits::lowest();
      if (__builtin_isnan(value)) return 0;
    }
    return static_cast<T>(value);
  }

  /// As that one of the three types.
  Number as(DType dtype) const {
    if (dtype == dtype_) return *this;
    if (dtype == DType::f64) return as<double>();
    return dtype == DType::i64 ? Number(as<std::int64_t>()) : Number(as<std::uint64_t>());
  }

  bool operator==(const Number&) const = default;

 private:
  long double exact() const {
    if (dtype_ == DType::f64) return std::bit_cast<double>(bits_);
    if (dtype_ == DType::i64) return static_cast<std::int64_t>(bits_);
    return bits_;
  }

  DType dtype_ = DType::u64;
  std::uint64_t bits_ = 0;
};

/// With as many digits as it takes to read it back.
std::string to_string(const Number& number);

}  // namespace framewire
