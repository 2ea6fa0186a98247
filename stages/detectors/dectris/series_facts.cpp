#include "stages/detectors/dectris/series_facts.h"

#include <algorithm>
#include <cmath>

#include "framewire/error.h"
#include "framewire/invalid_pixels.h"
#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/log.h"
#include "pipeline/base/core/text.h"
#include "stages/diffraction/experiment.h"
#include "stages/diffraction/placing.h"

namespace framewire::dectris {
namespace {

constexpr const char* kChannelsAttribute = "detector.channels";
/// It turns the detector, where the others turn the sample.
constexpr const char* kArmAxis = "two_theta";

bool is_word(const std::string& name) {
  constexpr std::size_t kLongest = 32;
  return !name.empty() && name.size() <= kLongest && std::ranges::all_of(name, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_';
  });
}

bool turns(const std::string& name, const Setup::Axis& axis) { return axis.increment != 0 && is_word(name); }

/// Empty if the sample stands still.
std::string scan_axis(const Setup& setup) {
  std::string chosen;
  for (const auto& [name, axis] : setup.axes) {
    if (turns(name, axis) && name != kArmAxis && (chosen.empty() || name == "omega")) chosen = name;
  }
  return chosen;
}

void add_scan(const Setup& setup, TextMap& attributes) {
  for (const auto& [name, axis] : setup.axes) {
    if (axis.increment == 0 && is_word(name) && name != kArmAxis)
      set_number(attributes, kStillAxisPrefix + name, axis.start);
  }
  const std::string turning = scan_axis(setup);
  if (turning.empty()) return;
  attributes[kScanAxisAttribute] = turning;
  set_number(attributes, kScanIncrementAttribute, setup.axes.at(turning).increment);
}

void add_instrument(const Setup& setup, const std::vector<Pixels>& planes, TextMap& attributes) {
  // A detector that has not been told a figure has 0 for it.
  const auto add_number = [&](const char* name, std::optional<double> value) {
    if (value > 0.0 && std::isfinite(*value)) set_number(attributes, name, *value);
  };
  const auto add_text = [&](const char* name, const std::string& text) {
    if (!text.empty()) attributes[name] = text;
  };
  if (setup.energy_ev > 0.0) add_number(kWavelengthAttribute, 1000 * kKevAngstroms / *setup.energy_ev);
  add_number(kWavelengthAttribute, setup.wavelength_angstrom);
  add_number(kSensorThicknessAttribute, setup.sensor_thickness);
  add_number(kCountTimeAttribute, setup.count_time);
  add_number(kFrameTimeAttribute, setup.frame_time);
  add_text(kDetectorDescriptionAttribute, setup.description);
  add_text(kDetectorSerialAttribute, setup.serial_number);
  add_text(kSensorMaterialAttribute, setup.sensor_material);
  std::vector<std::string> channels;
  std::vector<std::string> thresholds;
  for (const Pixels& plane : planes) {
    channels.push_back(plane.channel);
    if (setup.thresholds_ev.contains(plane.channel))
      thresholds.push_back(fmt::format("{}", setup.thresholds_ev.at(plane.channel)));
  }
  add_text(kChannelsAttribute, join(channels, " "));
  if (thresholds.size() == planes.size()) add_text(kThresholdsAttribute, join(thresholds, " "));
}

/// Throws an InputError for a geometry that the start has, and that cannot be trusted.
void add_geometry(const Setup& setup, const FrameFormat& format, TextMap& attributes) {
  Placing place{.pixel_height_m = setup.pixel_height, .pixel_width_m = setup.pixel_width};
  place.apply_to(attributes, format);
  // Stream2's translation has the distance with either sign.
  place.distance_m = std::abs(setup.distance.value_or(0));
  // A detector that has been told nothing has zeros.
  if (place.distance_m == 0.0 && setup.beam_row.value_or(0) == 0 && setup.beam_column.value_or(0) == 0)
    return;
  if (setup.rows.value_or(format.rows()) != format.rows() ||
      setup.columns.value_or(format.columns()) != format.columns())
    throw InputError("it is for images of another size");
  const auto arm = setup.axes.find(kArmAxis);
  if (setup.is_turned || (arm != setup.axes.end() && (arm->second.start != 0 || arm->second.increment != 0)))
    throw InputError("its two_theta or detector_orientation says that the detector is turned");
  place.beam_row = setup.beam_row;
  place.beam_column = setup.beam_column;
  place.apply_to(attributes, format);
}

InvalidRule rule_for(const Setup& setup, DType dtype) {
  InvalidRule rule = InvalidRule::marks_of(dtype);
  if (rule.equal && setup.saturation >= 1.0 && *setup.saturation + 1 < *rule.equal)
    rule.at_least = std::floor(*setup.saturation) + 1;
  return rule;
}

void add_mask(const Setup& setup, const std::vector<Pixels>& planes, TextMap& attributes) {
  if (!setup.mask_fault.empty()) throw InputError(setup.mask_fault);
  // The higher ones only remark on a pixel, such as that its value is interpolated.
  constexpr std::uint32_t kUnusableBits = 0xFFFF;
  const std::size_t pixels = planes.front().rows * planes.front().columns;
  PixelMask mask;
  std::vector<std::uint32_t> words;
  for (std::size_t index = 0; index < planes.size(); ++index) {
    const auto given = std::ranges::find(setup.masks, planes[index].channel, &Pixels::channel);
    if (given == setup.masks.end()) continue;
    if (given->rows != planes[index].rows || given->columns != planes[index].columns ||
        given->dtype != DType::u32)
      throw InputError("it is no uint32 array of the images' size");
    words.resize(pixels);
    given->decode(reinterpret_cast<std::byte*>(words.data()));
    mask.resize(planes.size() * pixels);
    std::ranges::transform(words, &mask[index * pixels],
                           [](std::uint32_t word) { return (word & kUnusableBits) != 0 ? 1 : 0; });
  }
  store_mask(attributes, mask);
}

void add_labels(const SeriesName& series, const Setup& setup, StreamInfo& stream) {
  constexpr std::size_t kBytesPerEntry = 4;
  std::size_t bytes = stream.name.size();
  for (const auto& [key, value] : stream.metadata) bytes += key.size() + value.size() + kBytesPerEntry;
  const auto add = [&](const std::string& key, const std::string& value) {
    bytes += key.size() + value.size() + kBytesPerEntry;
    if (bytes <= kMaxStreamTextBytes) stream.metadata.emplace(key, value);
  };
  add("series_id", std::to_string(series.number));
  if (!series.unique.empty()) add("series_unique_id", series.unique);
  for (const auto& [key, value] : setup.labels) add(key, value);
}

/// Nothing if it is too far from 0 for a time in nanoseconds to be added to it.
std::optional<std::int64_t> nanoseconds_of(std::optional<double> seconds) {
  if (!seconds || std::abs(*seconds) > 3e9) return std::nullopt;
  return std::llround(*seconds * 1e9);
}

}  // namespace

void describe_series(const std::string& step, const SeriesName& series, const Setup& setup,
                     const std::vector<Pixels>& planes, StreamInfo& stream) {
  TextMap attributes{{kLiveDetectorAttribute, "1"}};
  const auto try_to_add = [&](const char* what, const auto& add) {
    try {
      add();
    } catch (const InputError& error) {
      log::sparingly(fmt::format("{}: the {} is not used: {}", step, what, error.what()));
    }
  };
  try_to_add("detector's geometry", [&] { add_geometry(setup, stream.format, attributes); });
  try_to_add("pixel mask", [&] { add_mask(setup, planes, attributes); });
  rule_for(setup, planes.front().dtype).store(attributes);
  add_instrument(setup, planes, attributes);
  add_scan(setup, attributes);
  stream.attributes.merge(attributes);
  add_labels(series, setup, stream);
}

Stamper::Stamper(const Setup& setup) {
  for (const auto& [name, axis] : setup.axes) {
    if (!turns(name, axis)) continue;
    fields_.push_back({name == scan_axis(setup) ? kAngleField : fmt::format("{}_{}", kAngleField, name),
                       DType::f64, "deg"});
    turning_.push_back(axis);
  }
  fields_.push_back({"start_time", DType::f64, "s"});
  fields_.push_back({"real_time", DType::f64, "s"});
}

void Stamper::stamp(const Message& image, FrameStamp& frame) {
  frame.time_ns = time_of(image);
  frame.fields.clear();
  for (const Setup::Axis& axis : turning_)
    frame.fields.emplace_back(axis.start + static_cast<double>(*image.image.id) * axis.increment);
  frame.fields.emplace_back(image.image.start_s.value_or(NAN));
  frame.fields.emplace_back(image.image.exposure_s.value_or(NAN));
}

std::int64_t Stamper::time_of(const Message& image) {
  const auto start_ns = nanoseconds_of(image.image.start_s);
  if (!start_ns) return image.arrival_ns;
  if (!epoch_ns_)
    epoch_ns_ = image.arrival_ns - *start_ns - nanoseconds_of(image.image.exposure_s).value_or(0);
  std::int64_t time_ns = 0;
  return __builtin_add_overflow(image.image.epoch_ns.value_or(*epoch_ns_), *start_ns, &time_ns)
             ? image.arrival_ns
             : time_ns;
}

}  // namespace framewire::dectris
