#include "stages/formats/tiff/libtiff.h"

#include <array>
#include <cstdio>
#include <mutex>
#include <utility>

namespace framewire {
namespace {

std::string& first_error() {
  thread_local std::string error;
  return error;
}

__attribute__((format(printf, 2, 0))) void keep_error(const char* /*module*/, const char* format,
                                                      va_list arguments) {
  std::array<char, 512> text{};
  if (std::vsnprintf(text.data(), text.size(), format, arguments) > 0 && first_error().empty())
    first_error() = text.data();
}

}  // namespace

void capture_tiff_errors() {
  static std::once_flag once;
  std::call_once(once, [] {
    TIFFSetErrorHandler(keep_error);
    // Mostly about vendors' private tags.
    TIFFSetWarningHandler(nullptr);
  });
  first_error().clear();
}

std::string take_tiff_error() { return std::exchange(first_error(), {}); }

std::optional<std::uint16_t> tiff_sample_format(DType dtype) {
  const DTypeTraits& type = traits_of(dtype);
  if (type.kind == NumberKind::floating)
    return type.complex ? SAMPLEFORMAT_COMPLEXIEEEFP : SAMPLEFORMAT_IEEEFP;
  // Of the complex integers, other programs read only ci16.
  if (type.complex)
    return dtype == DType::ci16 ? std::optional<std::uint16_t>(SAMPLEFORMAT_COMPLEXINT) : std::nullopt;
  return type.kind == NumberKind::signed_integer ? SAMPLEFORMAT_INT : SAMPLEFORMAT_UINT;
}

std::optional<DType> dtype_of_tiff(std::uint16_t sample_format, std::uint16_t bits) {
  if (sample_format == SAMPLEFORMAT_VOID) sample_format = SAMPLEFORMAT_UINT;
  for (std::uint8_t code = 1; const auto dtype = dtype_from_code(code); ++code) {
    if (tiff_sample_format(*dtype) == sample_format && size_of(*dtype) * 8 == bits) return dtype;
  }
  return std::nullopt;
}

}  // namespace framewire
