#include "stages/formats/hdf5/element_type.h"

#include <array>
#include <bit>
#include <memory>

#include "pipeline/base/core/text.h"

namespace framewire::hdf5 {
namespace {

using PartNames = std::pair<std::string, std::string>;

Id component_type(DType dtype) {
  const DTypeTraits& traits = traits_of(dtype);
  if (traits.kind == NumberKind::floating)
    return owned(H5Tcopy(traits.component_bytes == 4 ? H5T_IEEE_F32LE : H5T_IEEE_F64LE));
  const std::array signed_types{H5T_STD_I8LE, H5T_STD_I16LE, H5T_STD_I32LE, H5T_STD_I64LE};
  const std::array unsigned_types{H5T_STD_U8LE, H5T_STD_U16LE, H5T_STD_U32LE, H5T_STD_U64LE};
  const auto& types = traits.kind == NumberKind::signed_integer ? signed_types : unsigned_types;
  return owned(H5Tcopy(types.at(std::countr_zero(traits.component_bytes))));
}

Id record_type(DType dtype, const PartNames& names) {
  const Id component = component_type(dtype);
  Id record = owned(H5Tcreate(H5T_COMPOUND, size_of(dtype)));
  checked(H5Tinsert(record.get(), names.first.c_str(), 0, component.get()));
  checked(H5Tinsert(record.get(), names.second.c_str(), size_of(dtype) / 2, component.get()));
  return record;
}

std::optional<DType> real_dtype(hid_t type) {
  const std::size_t size = H5Tget_size(type);
  switch (H5Tget_class(type)) {
    case H5T_INTEGER:
      return find_dtype(
          H5Tget_sign(type) == H5T_SGN_NONE ? NumberKind::unsigned_integer : NumberKind::signed_integer, size,
          false);
    case H5T_FLOAT:
      return find_dtype(NumberKind::floating, size == 2 ? 4 : size, false);
    case H5T_ENUM:
      // Such as h5py's bool, in which masks are kept.
      return size == 1 && H5Tget_nmembers(type) == 2 ? DType::u8
                                                     : real_dtype(owned(H5Tget_super(type)).get());
    default:
      return std::nullopt;
  }
}

std::string member_name(hid_t type, unsigned member) {
  const std::unique_ptr<char, decltype(&H5free_memory)> name(H5Tget_member_name(type, member), H5free_memory);
  return name ? name.get() : "";
}

bool are_real_and_imaginary(const PartNames& names) {
  const std::string both = lowercase(names.first + " " + names.second);
  return both == "r i" || both == "re im" || both == "real imag" || both == "real imaginary" || both == "i q";
}

std::optional<ElementType> complex_type(hid_t type) {
  if (H5Tget_nmembers(type) != 2) return std::nullopt;
  PartNames names{member_name(type, 0), member_name(type, 1)};
  if (!are_real_and_imaginary(names)) std::swap(names.first, names.second);
  const auto part = real_dtype(owned(H5Tget_member_type(type, 0)).get());
  if (!are_real_and_imaginary(names) || !part || part != real_dtype(owned(H5Tget_member_type(type, 1)).get()))
    return std::nullopt;
  const auto dtype = find_dtype(traits_of(*part).kind, size_of(*part), true);
  if (!dtype) return std::nullopt;
  return ElementType{*dtype, record_type(*dtype, names)};
}

#if H5_VERSION_GE(2, 0, 0)
std::optional<ElementType> native_complex_type(hid_t type) {
  const auto part = real_dtype(owned(H5Tget_super(type)).get());
  const auto dtype = part ? find_dtype(NumberKind::floating, size_of(*part), true) : std::nullopt;
  if (!dtype) return std::nullopt;
  return ElementType{*dtype, owned(H5Tcomplex_create(component_type(*dtype).get()))};
}
#endif

}  // namespace

std::optional<ElementType> element_type_of(hid_t dataset) {
  const Id stored = owned(H5Dget_type(dataset));
  if (H5Tget_class(stored.get()) == H5T_COMPOUND) return complex_type(stored.get());
#if H5_VERSION_GE(2, 0, 0)
  if (H5Tget_class(stored.get()) == H5T_COMPLEX) return native_complex_type(stored.get());
#endif
  const auto dtype = real_dtype(stored.get());
  if (!dtype) return std::nullopt;
  return ElementType{*dtype, component_type(*dtype)};
}

Id make_type(DType dtype) {
  const DTypeTraits& traits = traits_of(dtype);
  if (!traits.complex) return component_type(dtype);
  return record_type(dtype,
                     traits.kind == NumberKind::floating ? PartNames{"r", "i"} : PartNames{"re", "im"});
}

}  // namespace framewire::hdf5
