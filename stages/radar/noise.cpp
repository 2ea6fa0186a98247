#include "stages/radar/noise.h"

#include <cmath>

#include "stages/attribute_names.h"
#include "stages/radar/noise_model.h"
#include "stages/radar/zero_level.h"

namespace framewire::radar {
namespace {

/// A sum of unsigned integers is one too, and its zero is not half of its range. So that is always stated.
void store_zero_of_sums(TextMap& attributes, const FrameFormat& input, const ZeroLevel& zero) {
  zero.store(attributes, DType::f32);
  if (traits_of(input.dtype).kind == NumberKind::unsigned_integer && !std::isnan(zero.whole))
    set_number(attributes, kSampleZeroAttribute, zero.whole);
}

/// Whether no step has made ranges, speeds or frequencies of them.
bool are_samples(const TextMap& attributes, const Noise& noise) {
  return noise.rows.length == 0 && noise.columns.length == 0 && !attributes.contains(kRangedByAttribute) &&
         !Axis::find(attributes, Axis::Of::rows) && !Axis::find(attributes, Axis::Of::columns);
}

void scale_fact(TextMap& attributes, const char* name, double factor) {
  if (const auto value = number_in(attributes, name)) set_number(attributes, name, *value * factor);
}

}  // namespace

double zero_of(const TextMap& attributes, DType dtype) { return ZeroLevel::find(attributes, dtype).whole; }

void forget_zero(TextMap& attributes) { ZeroLevel{}.store(attributes, DType::f32); }

void note_frames_summed(TextMap& attributes, const FrameFormat& input, std::uint32_t frames, bool mean) {
  store_zero_of_sums(attributes, input, ZeroLevel::find(attributes, input.dtype).summed(frames, mean));
  if (frames == 1) return;
  Noise noise = Noise::find(attributes);
  ++noise.sums;
  // Complex samples add up to one sample.
  if (!traits_of(input.dtype).complex) noise.frames *= frames;
  noise.store(attributes);
}

void note_binned(TextMap& attributes, const FrameFormat& input, std::uint32_t factor, bool mean) {
  const ZeroLevel zero = ZeroLevel::find(attributes, input.dtype);
  store_zero_of_sums(attributes, input, zero.scaled(mean ? 1 : factor * factor));
  Noise noise = Noise::find(attributes);
  if (are_samples(attributes, noise)) {
    scale_fact(attributes, kSampleRateAttribute, 1.0 / factor);
    scale_fact(attributes, kFirstColumnAttribute, 1.0 / factor);
    scale_fact(attributes, kPulseIntervalAttribute, factor);
  }
  noise.rows.bin *= factor;
  noise.columns.bin *= factor;
  noise.store(attributes);
}

void note_unpacked(TextMap& attributes, unsigned bits) {
  ZeroLevel{static_cast<double>(1U << (bits - 1))}.store(attributes, DType::u16);
}

void note_cropped(TextMap& attributes, Range rows, Range columns) {
  Noise noise = Noise::find(attributes);
  noise.rows.first = noise.rows.frequency_of(static_cast<std::int64_t>(rows.first));
  noise.columns.first = noise.columns.frequency_of(static_cast<std::int64_t>(columns.first));
  noise.store(attributes);
}

void note_converted(TextMap& attributes, const FrameFormat& input, DType output, double scale,
                    double offset) {
  const ZeroLevel zero = ZeroLevel::find(attributes, input.dtype);
  // Such an offset is the user's own centring, as of 12-bit samples in 16, and must not be done again.
  const bool centres = offset != 0 && !(offset * zero.whole * scale > 0) &&
                       traits_of(output).kind != NumberKind::unsigned_integer;
  (centres ? ZeroLevel{} : zero.scaled(scale, offset)).store(attributes, output);
}

void note_corrected(TextMap& attributes, const FrameFormat& input, bool subtracts_dark, bool has_gains) {
  ZeroLevel zero = subtracts_dark ? ZeroLevel{} : ZeroLevel::find(attributes, input.dtype);
  if (has_gains && (zero.whole != 0 || !zero.sums.empty())) zero = {NAN};
  zero.store(attributes, DType::f32);
}

}  // namespace framewire::radar
