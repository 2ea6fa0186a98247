// The facts about a stream that steps read and change. They are text, so that they travel in a hello.
#pragma once

#include <map>
#include <optional>
#include <string>

namespace framewire {

using TextMap = std::map<std::string, std::string>;

/// The stream's frames were put together from so many bands.
inline constexpr const char* kBandsAttribute = "bands";
/// Its frames are shared among several receivers, so one may come after a later one.
inline constexpr const char* kDealtAttribute = "dealt";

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
