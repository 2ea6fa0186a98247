// Which of a stream's pixels are not data, as its attributes say. docs/protocol.md gives their text.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "framewire/attributes.h"
#include "framewire/device.h"
#include "framewire/format.h"
#include "framewire/validity.h"

namespace framewire {

inline constexpr const char* kInvalidRuleAttribute = "invalid";
inline constexpr const char* kInvalidMaskAttribute = "invalid.mask";
inline constexpr const char* kInvalidRowsAttribute = "invalid.rows";

/// The values that are not data.
struct InvalidRule {
  std::optional<double> below{};
  std::optional<double> equal{};
  std::optional<double> at_least{};
  /// No step counts a NaN as data. This says that some are to be expected.
  bool nan = false;

  bool has_numbers() const { return below || equal || at_least; }
  bool empty() const { return !has_numbers() && !nan; }
  bool operator==(const InvalidRule&) const = default;

  /// What either calls invalid, or nothing if one rule cannot say that.
  static std::optional<InvalidRule> either(const InvalidRule& one, const InvalidRule& other);
  /// For a stream that does not say.
  static InvalidRule usual_for(DType dtype);
  /// What steps leave in place of an invalid pixel: NaN, or an integer type's maximum.
  static InvalidRule marks_of(DType dtype);

  /// Empty if the attributes do not say. Throws an InputError if they say what is not understood.
  static InvalidRule find(const TextMap& attributes);
  void store(TextMap& attributes) const;
  /// Such as "< 0, >= 1000", or "none".
  std::string text() const;
};

/// A byte for each pixel, not 0 where that is invalid in every frame. One that is shorter than a frame
/// repeats, as a plane's does.
using PixelMask = std::vector<std::uint8_t>;

/// Empty with none, and else as long as the frame. Throws an InputError if it is damaged or does not fit.
PixelMask find_mask(const TextMap& attributes, const FrameFormat& format);
/// Throws an InputError if it is over the limit.
void store_mask(TextMap& attributes, const PixelMask& mask);

/// Rows that are invalid in a frame that lacks any of `bands`, which has a bit for each. The frame is one
/// plane.
struct BandRows {
  Range rows;
  std::uint32_t bands = 0;
};

std::vector<BandRows> find_band_rows(const TextMap& attributes);
void store_band_rows(TextMap& attributes, std::span<const BandRows> all);

/// Whether the attributes say that any pixel may be invalid.
bool may_be_invalid(const TextMap& attributes);
/// The same, leaving NaN aside.
bool may_be_invalid_numbers(const TextMap& attributes);
/// For a step's output, in which only `rule` tells invalid pixels.
void replace_invalid(TextMap& attributes, const InvalidRule& rule);
/// For one of type `output`, that has marked whatever came of invalid pixels.
void mark_invalid(TextMap& attributes, DType output);
/// For a source's attributes: checks what they say, and gives them the usual rule if they have none.
void settle_invalid(TextMap& attributes, const FrameFormat& format);

/// kInvalidMark, for one component of that type.
inline AnyPixel mark_for(DType dtype) {
  return visit_component(dtype, []<class Pixel>(Pixel) { return AnyPixel::of(kInvalidMark<Pixel>); });
}

/// What a stream's attributes say of its invalid pixels, made ready for frames in one kind of memory.
class StreamValidity {
 public:
  StreamValidity(const TextMap& attributes, const FrameFormat& format, Device& device, Memory memory);
  /// For frames where `device` computes.
  StreamValidity(const TextMap& attributes, const FrameFormat& format, Device& device)
      : StreamValidity(attributes, format, device, device.gpu() != nullptr ? Memory::gpu : Memory::host) {}

  /// What it allocates.
  static std::size_t bytes_for(const TextMap& attributes, const FrameFormat& format);

  /// It holds for as long as this does.
  Validity in_frame(std::uint32_t missing_bands) const {
    Validity validity = validity_;
    validity.missing_bands = missing_bands;
    if (missing_bands == 0) validity.span_count = 0;
    return validity;
  }

 private:
  Validity validity_;
  /// Shared, so that a function can hold a copy.
  std::shared_ptr<Buffer> places_;
};

}  // namespace framewire
