// Makes a small picture of a part of a frame, with one definition for both devices. CUDA code includes this.
#pragma once

#include <cfloat>
#include <cmath>
#include <type_traits>

#include "framewire/dtype.h"
#include "framewire/validity.h"

namespace framewire {

/// One axis of the work. Each pixel stands for `factor` values, and the last for those that are left.
struct ShrinkAxis {
  /// A pixel looks at no more values than this along an axis, which bounds one GPU thread's time.
  static constexpr std::uint32_t kMostSamples = 64;

  std::uint32_t first = 0;
  std::uint32_t count = 1;
  std::uint32_t factor = 1;

  FRAMEWIRE_ANY_DEVICE std::uint32_t pixels() const { return (count + factor - 1) / factor; }
  FRAMEWIRE_ANY_DEVICE std::uint32_t stride() const { return (factor + kMostSamples - 1) / kMostSamples; }
  FRAMEWIRE_ANY_DEVICE std::uint32_t begin_of(std::uint32_t pixel) const { return first + pixel * factor; }
  FRAMEWIRE_ANY_DEVICE std::uint32_t end_of(std::uint32_t pixel) const {
    return first + ((pixel + 1) * factor < count ? (pixel + 1) * factor : count);
  }
};

struct Shrink {
  const std::byte* frame = nullptr;
  /// The plane's first element.
  std::size_t plane = 0;
  std::size_t row_length = 1;
  ShrinkAxis rows;
  ShrinkAxis columns;
  bool is_complex = false;
  /// Whether a pixel is the largest of its values, and not their mean.
  bool takes_peak = false;
  /// In host memory that the device can write.
  float* pixels = nullptr;
  Validity validity;
  /// Of each part of a complex value.
  double zero = 0;

  template <class Component>
  FRAMEWIRE_ANY_DEVICE double component_at(std::size_t index) const {
    const Component value = reinterpret_cast<const Component*>(frame)[index];
    return validity.is_invalid(value, static_cast<std::uint32_t>(index)) ? NAN : static_cast<double>(value);
  }

  template <class Component>
  FRAMEWIRE_ANY_DEVICE double value_at(std::size_t index) const {
    if (!is_complex) return component_at<Component>(plane + index);
    const double real = component_at<Component>(2 * (plane + index)) - zero;
    const double imaginary = component_at<Component>(2 * (plane + index) + 1) - zero;
    return ::sqrt(real * real + imaginary * imaginary);
  }

  /// Invalid values are left out, and those that a float cannot hold as a finite number. A pixel with no
  /// others is NaN.
  template <class Component>
  FRAMEWIRE_ANY_DEVICE void make_pixel(std::uint32_t y, std::uint32_t x) const {
    const std::uint32_t row_end = rows.end_of(y);
    const std::uint32_t column_end = columns.end_of(x);
    const std::uint32_t row_stride = rows.stride();
    const std::uint32_t column_stride = columns.stride();
    double sum = 0;
    double peak = -DBL_MAX;
    std::uint32_t taken = 0;
    for (std::uint32_t row = rows.begin_of(y); row < row_end; row += row_stride) {
      for (std::uint32_t column = columns.begin_of(x); column < column_end; column += column_stride) {
        const double value = value_at<Component>(row * row_length + column);
        if (::fabs(value) <= FLT_MAX) {
          sum += value;
          peak = value > peak ? value : peak;
          ++taken;
        }
      }
    }
    float pixel = NAN;
    if (taken > 0) pixel = static_cast<float>(takes_peak ? peak : sum / taken);
    pixels[y * columns.pixels() + x] = pixel;
  }
};

/// On the calling thread alone, so that the steps keep theirs.
void shrink_on_cpu(const Shrink& work, DType dtype);
/// Queues it on a cudaStream_t of the current device.
void shrink_on_gpu(const Shrink& work, DType dtype, void* stream);

}  // namespace framewire
