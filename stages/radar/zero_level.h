#pragma once

#include "pipeline/frame/attributes.h"
#include "pipeline/frame/dtype.h"

namespace framewire::radar {

/// The value of I, of Q or of a real sample that stands for no signal.
struct ZeroLevel {
  double whole = 0;
  /// How much of it was added up from frames, of which a stream's last sum may lack some.
  double summed = 0;

  /// What the attributes say, or else the type's usual one.
  static ZeroLevel find(const TextMap& attributes, DType dtype);
  void store(TextMap& attributes, DType dtype) const;

  /// For a frame of that Descriptor::fullness.
  double at(float fullness) const { return whole - summed * (1 - static_cast<double>(fullness)); }
};

}  // namespace framewire::radar
