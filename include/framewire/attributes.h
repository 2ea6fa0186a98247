// The facts about a stream that steps read and change. They are text, so that they travel in a hello.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace framewire {

using TextMap = std::map<std::string, std::string>;

/// The stream's frames were put together from so many bands.
inline constexpr const char* kBandsAttribute = "bands";
/// How many of the source's frames a sum holds, unless it is the last and falls short.
inline constexpr const char* kFullSumAttribute = "summed.full";
/// Its frames are shared among several receivers, so one may come after a later one.
inline constexpr const char* kDealtAttribute = "dealt";
/// Before a band's number: the identity of that band's own stream.
inline constexpr const char* kBandPrefix = "band.";
/// Before STEP.KEY: the hash of a map that the frames were processed with, on this node or an earlier one.
inline constexpr const char* kMapPrefix = "map.";
/// The value of a sample that stands for no signal, where that is not its type's usual one.
inline constexpr const char* kSampleZeroAttribute = "sample_zero";
/// Before each fact about what steps have made of the source's noise.
inline constexpr const char* kNoisePrefix = "noise.";

/// The attributes whose names begin with `prefix`, without it.
TextMap attributes_under(const TextMap& attributes, std::string_view prefix);
/// Whether two sets of bands' identities, which may each lack some, are of one stream.
bool share_bands(const TextMap& one, const TextMap& other);

/// Empty if it is absent.
std::string_view text_in(const TextMap& attributes, const std::string& name);
/// Nothing if it is absent, or no finite number.
std::optional<double> number_in(const TextMap& attributes, const std::string& name);
void set_number(TextMap& attributes, const std::string& name, double value);

/// What the places along a frame's rows or columns stand for.
struct Axis {
  enum class Of : bool { rows, columns };

  /// "m", "m/s" or "Hz".
  std::string unit;
  double first = 0;
  double step = 1;
  /// If not 0, a value of at least half this size is an alias, and stands for one this much nearer to 0.
  double period = 0;

  double at(double index) const;

  static std::optional<Axis> find(const TextMap& attributes, Of which);
  /// With no `axis`, removes what was said of it.
  static void set(TextMap& attributes, Of which, const std::optional<Axis>& axis);
  /// For frames whose place `i` along that axis is where `first + i * step` was.
  static void resample(TextMap& attributes, Of which, double first, double step);
};

}  // namespace framewire
