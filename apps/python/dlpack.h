#pragma once

#include "apps/python/binding.h"

namespace framewire::python {

/// A DLPack capsule, whose tensor keeps the loan. A complex integer becomes a last axis of 2.
/// Only a `versioned` one shows DLPack's `flags`. If they say "copied", either keeps a copy of a host frame
/// instead.
PyObject* export_tensor(const std::shared_ptr<Loan>& loan, void* data, bool versioned, std::int64_t flags);

/// What is in another's capsule of either kind: (address, shape, strides or None, NumPy's letter for its
/// kind, bytes).
PyObject* inspect_tensor(PyObject* capsule);

}  // namespace framewire::python
