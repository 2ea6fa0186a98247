// Small things that the library writes into a new file.
#pragma once

#include "stages/formats/hdf5/library.h"

namespace framewire::hdf5 {

/// UTF-8 of any length.
inline Id text_type() {
  Id type = owned(H5Tcopy(H5T_C_S1));
  checked(H5Tset_size(type.get(), H5T_VARIABLE));
  checked(H5Tset_cset(type.get(), H5T_CSET_UTF8));
  return type;
}

inline Id scalar_space() { return owned(H5Screate(H5S_SCALAR)); }

inline void set_attribute(const Id& object, const char* name, hid_t type, const Id& space,
                          const void* value) {
  const Id attribute = owned(H5Acreate2(object.get(), name, type, space.get(), H5P_DEFAULT, H5P_DEFAULT));
  checked(H5Awrite(attribute.get(), type, value));
}

inline void set_text(const Id& object, const char* name, const char* text) {
  set_attribute(object, name, text_type().get(), scalar_space(), static_cast<const void*>(&text));
}

}  // namespace framewire::hdf5
