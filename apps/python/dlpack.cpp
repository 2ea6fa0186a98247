#include "apps/python/dlpack.h"

#include <dlpack/dlpack.h>

namespace framewire::python {
namespace {

/// A consumer renames the capsule when it takes the tensor over.
constexpr const char* kUnusedTensor = "dltensor";

struct Export {
  std::shared_ptr<Loan> loan;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides{};
  DLManagedTensor managed{};
};

DLDataType element_of(const DTypeTraits& traits) {
  const auto bits = static_cast<std::uint8_t>(8 * traits.component_bytes);
  if (traits.kind == NumberKind::unsigned_integer) return {kDLUInt, bits, 1};
  if (traits.kind == NumberKind::signed_integer) return {kDLInt, bits, 1};
  return traits.complex ? DLDataType{kDLComplex, static_cast<std::uint8_t>(2 * bits), 1}
                        : DLDataType{kDLFloat, bits, 1};
}

char kind_of(DLDataType type) {
  constexpr std::string_view kByCode = "iuf??cb";
  return type.lanes == 1 && type.code < kByCode.size() ? kByCode[type.code] : '?';
}

}  // namespace

PyObject* export_tensor(std::shared_ptr<Loan> loan, void* data) {
  const FrameFormat& format = loan->format();
  const DTypeTraits& traits = traits_of(format.dtype);
  const DLDevice device = loan->on_gpu() ? DLDevice{kDLCUDA, loan->gpu_index()} : DLDevice{kDLCPU, 0};
  auto made = std::make_unique<Export>(Export{std::move(loan), {format.shape.begin(), format.shape.end()}});
  std::vector<std::int64_t>& shape = made->shape;
  if (traits.complex && traits.kind != NumberKind::floating) shape.push_back(2);
  made->strides.assign(shape.size(), 1);
  for (std::size_t axis = shape.size() - 1; axis > 0; --axis)
    made->strides[axis - 1] = made->strides[axis] * shape[axis];
  made->managed = {{data, device, static_cast<int>(shape.size()), element_of(traits), shape.data(),
                    made->strides.data(), 0},
                   made.get(),
                   [](DLManagedTensor* tensor) { delete static_cast<Export*>(tensor->manager_ctx); }};
  PyObject* capsule = checked(PyCapsule_New(&made->managed, kUnusedTensor, [](PyObject* dying) {
    if (PyCapsule_IsValid(dying, kUnusedTensor) == 0) return;
    auto* tensor = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(dying, kUnusedTensor));
    tensor->deleter(tensor);
  }));
  std::ignore = made.release();
  return capsule;
}

PyObject* inspect_tensor(PyObject* capsule) {
  const auto* managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, kUnusedTensor));
  if (managed == nullptr) throw ErrorIsSet{};
  const DLTensor& tensor = managed->dl_tensor;
  const auto axes = [&](const std::int64_t* values) {
    return tuple_of(std::span(values, static_cast<std::size_t>(tensor.ndim)));
  };
  return Py_BuildValue("NNNCi", PyLong_FromVoidPtr(static_cast<std::byte*>(tensor.data) + tensor.byte_offset),
                       axes(tensor.shape),
                       tensor.strides != nullptr ? axes(tensor.strides) : Py_NewRef(Py_None),
                       kind_of(tensor.dtype), tensor.dtype.bits / 8);
}

}  // namespace framewire::python
