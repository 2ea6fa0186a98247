// Formats, stamps and tables as Python objects.
#pragma once

#include "apps/python/binding.h"

namespace framewire::python {

/// Owns a reference. Throws if `object` stands for an error.
inline std::shared_ptr<PyObject> owned(PyObject* object) { return {checked(object), Py_DecRef}; }

template <>
struct Converter<Number> {
  static Number from(PyObject* object);
  static PyObject* to(Number number);
};

// _native.pyi has the types of these four.
PyObject* describe_format(const FrameFormat& format);
PyObject* describe_stamp(const std::vector<Field>& fields, const FrameStamp& stamp);
PyObject* describe_labels(const Loan& loan);
/// The first `rows` of each of a table's columns.
PyObject* describe_columns(const FrameFormat& format, const std::byte* table, std::size_t rows);

}  // namespace framewire::python
