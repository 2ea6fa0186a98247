#pragma once

#include <optional>

#include "stages/formats/hdf5/library.h"

namespace framewire::hdf5 {

struct ElementType {
  DType dtype;
  /// What the library is to convert stored elements to.
  Id in_memory;
};

/// Nothing for elements that no frame can have.
std::optional<ElementType> element_type_of(hid_t dataset);

/// Complex floats are records of `r` and `i`, which h5py knows. Complex integers are `re` and `im`, as in
/// .npy.
Id make_type(DType dtype);

}  // namespace framewire::hdf5
