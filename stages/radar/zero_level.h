#pragma once

#include <vector>

#include "framewire/attributes.h"
#include "framewire/dtype.h"

namespace framewire::radar {

/// The value of I, of Q or of a real sample that stands for no signal.
struct ZeroLevel {
  /// A step that adds up `frames`, of which a stream's last result may lack some.
  struct Sum {
    double frames = 1;
    /// What each of them adds to the zero. With none, the step takes their mean.
    std::optional<double> each{};
  };

  /// NaN if it differs from sample to sample.
  double whole = 0;
  /// In their order, from the first that adds to the zero.
  std::vector<Sum> sums{};

  /// What the attributes say, or else the type's usual one.
  static ZeroLevel find(const TextMap& attributes, DType dtype);
  void store(TextMap& attributes, DType dtype) const;

  ZeroLevel scaled(double gain, double offset = 0) const;
  ZeroLevel summed(double frames, bool mean) const;

  /// Throws an InputError unless it is one number.
  void require_one() const;
  /// For a frame of that Descriptor::fullness.
  double at(float fullness) const;
};

}  // namespace framewire::radar
