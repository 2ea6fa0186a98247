#include "stages/radar/zero_level.h"

#include "stages/attribute_names.h"

namespace framewire::radar {
namespace {

constexpr const char* kSummedZeroAttribute = "sample_zero.summed";

/// An RTL-SDR's zero lies between two codes; wider converters use offset binary proper.
double usual_zero(DType dtype) {
  const DTypeTraits& type = traits_of(dtype);
  if (type.kind != NumberKind::unsigned_integer) return 0;
  return type.component_bytes == 1 ? 127.5
                                   : static_cast<double>(std::uint64_t{1} << (8 * type.component_bytes - 1));
}

}  // namespace

ZeroLevel ZeroLevel::find(const TextMap& attributes, DType dtype) {
  return {number_in(attributes, kSampleZeroAttribute).value_or(usual_zero(dtype)),
          number_in(attributes, kSummedZeroAttribute).value_or(0)};
}

void ZeroLevel::store(TextMap& attributes, DType dtype) const {
  attributes.erase(kSampleZeroAttribute);
  attributes.erase(kSummedZeroAttribute);
  if (whole != usual_zero(dtype) || summed != 0) set_number(attributes, kSampleZeroAttribute, whole);
  if (summed != 0) set_number(attributes, kSummedZeroAttribute, summed);
}

}  // namespace framewire::radar
