#pragma once

#include "apps/python/binding.h"

namespace framewire::python {

/// A DLPack capsule, whose tensor keeps the loan. A complex integer becomes a last axis of 2.
PyObject* export_tensor(std::shared_ptr<Loan> loan, void* data);

/// What is in another's capsule: (address, shape, strides or None, NumPy's letter for its kind, bytes).
PyObject* inspect_tensor(PyObject* capsule);

}  // namespace framewire::python
