// A frame of any real type, for work that reads it as reals. CUDA code includes this.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "framewire/format.h"
#include "framewire/validity.h"
#include "stages/compute/packet.h"

namespace framewire::diffraction {

/// The part of a frame that is held in fast memory at once.
inline constexpr unsigned kTileRows = 64;
inline constexpr unsigned kTileColumns = 128;
/// Wider than a row, so that a column's pixels are in different banks of a GPU's shared memory.
inline constexpr unsigned kTilePitch = kTileColumns + 4;

struct Image {
  static Image of(const FrameFormat& format) {
    return {format.dtype, static_cast<std::uint32_t>(format.planes()),
            static_cast<std::uint32_t>(format.rows()), static_cast<std::uint32_t>(format.columns())};
  }

  FRAMEWIRE_ANY_DEVICE std::uint32_t index_of(std::uint32_t plane, std::uint32_t row,
                                              std::uint32_t column) const {
    return (plane * rows + row) * columns + column;
  }

  /// As visit_component(), on either device. A kernel that calls this is compiled once for all types.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
  template <class Visit>
  FRAMEWIRE_ANY_DEVICE auto visit(Visit with) const {
    switch (dtype) {
      case DType::u8:
        return with(reinterpret_cast<const std::uint8_t*>(data));
      case DType::i8:
        return with(reinterpret_cast<const std::int8_t*>(data));
      case DType::u16:
        return with(reinterpret_cast<const std::uint16_t*>(data));
      case DType::i16:
        return with(reinterpret_cast<const std::int16_t*>(data));
      case DType::u32:
        return with(reinterpret_cast<const std::uint32_t*>(data));
      case DType::i32:
        return with(reinterpret_cast<const std::int32_t*>(data));
      case DType::u64:
        return with(reinterpret_cast<const std::uint64_t*>(data));
      case DType::i64:
        return with(reinterpret_cast<const std::int64_t*>(data));
      case DType::f32:
        return with(reinterpret_cast<const float*>(data));
      default:
        return with(reinterpret_cast<const double*>(data));
    }
  }

  FRAMEWIRE_ANY_DEVICE double value_at(std::uint32_t index) const {
    return visit([index](const auto* pixels) { return static_cast<double>(pixels[index]); });
  }

  DType dtype = DType::u16;
  std::uint32_t planes = 1;
  std::uint32_t rows = 0;
  std::uint32_t columns = 0;
  /// These two are set for each frame.
  const std::byte* data = nullptr;
  Validity validity{};
};

#ifndef __CUDACC__
/// The pixels from `first` on, with NaN for the invalid ones.
template <class Real>
void read_as_reals(const Image& image, std::uint32_t first, std::span<Real> reals) {
  // A copy, which no store can alias.
  const Validity validity = image.validity;
  const auto count = static_cast<std::uint32_t>(reals.size());
  image.visit([&](const auto* frame) {
    const auto* pixels = frame + first;
#pragma omp simd
    for (std::size_t i = 0; i < count; ++i)
      reals[i] = static_cast<Real>(pixels[i]) + (validity.is_outside(pixels[i]) ? Real{NAN} : Real{0});
    for (std::uint32_t i = 0; validity.excludes && i < count; ++i) {
      if (validity.is_excluded(pixels[i])) reals[i] = NAN;
    }
  });
  for (std::uint32_t i = 0; validity.has_places() && i < count; i += 16) {
    for (unsigned bits = validity.by_place(first + i, std::min(16U, count - i)); bits != 0; bits &= bits - 1)
      reals[i + __builtin_ctz(bits)] = NAN;
  }
}
#endif

}  // namespace framewire::diffraction
