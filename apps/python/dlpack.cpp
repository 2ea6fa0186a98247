#include "apps/python/dlpack.h"

#include <dlpack/dlpack.h>

namespace framewire::python {
namespace {

/// DLPack 1's DLManagedTensorVersioned, which the header of Debian 12 is too old to have.
struct VersionedTensor {
  std::uint32_t major_version = 0;
  std::uint32_t minor_version = 0;
  void* manager_ctx = nullptr;
  void (*deleter)(VersionedTensor*) = nullptr;
  std::uint64_t flags = 0;
  DLTensor dl_tensor{};
};

constexpr std::uint32_t kDlpackMajor = 1;
constexpr std::int64_t kIsCopied = 2;

/// A consumer renames the capsule when it takes the tensor over.
template <class Managed>
constexpr const char* kUnusedTensor =
    std::is_same_v<Managed, VersionedTensor> ? "dltensor_versioned" : "dltensor";

struct Export {
  /// The loan, or a copy.
  std::shared_ptr<void> memory;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides{};
  DLManagedTensor unversioned{};
  VersionedTensor versioned{};
};

/// `managed` is a member of `made`.
template <class Managed>
PyObject* capsule_of(std::unique_ptr<Export> made, Managed& managed, const DLTensor& tensor) {
  managed.dl_tensor = tensor;
  managed.manager_ctx = made.get();
  managed.deleter = [](Managed* ended) { delete static_cast<Export*>(ended->manager_ctx); };
  PyObject* capsule = checked(PyCapsule_New(&managed, kUnusedTensor<Managed>, [](PyObject* dying) {
    if (PyCapsule_IsValid(dying, kUnusedTensor<Managed>) == 0) return;
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(dying, kUnusedTensor<Managed>));
    unused->deleter(unused);
  }));
  std::ignore = made.release();
  return capsule;
}

const DLTensor& tensor_in(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kUnusedTensor<VersionedTensor>) == 0) {
    const auto* managed =
        static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, kUnusedTensor<DLManagedTensor>));
    if (managed == nullptr) throw ErrorIsSet{};
    return managed->dl_tensor;
  }
  const auto* managed =
      static_cast<VersionedTensor*>(PyCapsule_GetPointer(capsule, kUnusedTensor<VersionedTensor>));
  if (managed->major_version != kDlpackMajor) {
    throw InputError("the array's library gave DLPack " + std::to_string(managed->major_version) +
                     " when asked for 1; copy the array to the host");
  }
  return managed->dl_tensor;
}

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

PyObject* export_tensor(const std::shared_ptr<Loan>& loan, void* data, bool versioned, std::int64_t flags) {
  const FrameFormat& format = loan->format();
  const DTypeTraits& traits = traits_of(format.dtype);
  const DLDevice device = loan->on_gpu() ? DLDevice{kDLCUDA, loan->gpu_index()} : DLDevice{kDLCPU, 0};
  auto made = std::make_unique<Export>(Export{loan, {format.shape.begin(), format.shape.end()}});
  if ((flags & kIsCopied) != 0) {
    if (loan->on_gpu()) throw InputError("only a frame on the host can be copied");
    const auto* bytes = static_cast<const std::byte*>(data);
    const auto copy = std::make_shared<std::vector<std::byte>>(bytes, bytes + format.bytes());
    made->memory = copy;
    data = copy->data();
  }
  std::vector<std::int64_t>& shape = made->shape;
  if (traits.complex && traits.kind != NumberKind::floating) shape.push_back(2);
  made->strides.assign(shape.size(), 1);
  for (std::size_t axis = shape.size() - 1; axis > 0; --axis)
    made->strides[axis - 1] = made->strides[axis] * shape[axis];
  const DLTensor tensor{
      data, device, static_cast<int>(shape.size()), element_of(traits), shape.data(), made->strides.data(),
      0};
  Export& parts = *made;
  parts.versioned = {.major_version = kDlpackMajor, .flags = static_cast<std::uint64_t>(flags)};
  return versioned ? capsule_of(std::move(made), parts.versioned, tensor)
                   : capsule_of(std::move(made), parts.unversioned, tensor);
}

PyObject* inspect_tensor(PyObject* capsule) {
  const DLTensor& tensor = tensor_in(capsule);
  const auto axes = [&](const std::int64_t* values) {
    return tuple_of(std::span(values, static_cast<std::size_t>(tensor.ndim)));
  };
  return Py_BuildValue("NNNCi", PyLong_FromVoidPtr(static_cast<std::byte*>(tensor.data) + tensor.byte_offset),
                       axes(tensor.shape),
                       tensor.strides != nullptr ? axes(tensor.strides) : Py_NewRef(Py_None),
                       kind_of(tensor.dtype), tensor.dtype.bits / 8);
}

}  // namespace framewire::python
