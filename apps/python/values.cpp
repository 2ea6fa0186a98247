#include "apps/python/values.h"

namespace framewire::python {

Number Converter<Number>::from(PyObject* object) {
  Number number;
  if (PyIndex_Check(object) == 0) {
    number = PyFloat_AsDouble(object);
  } else {
    const auto whole = owned(PyNumber_Index(object));
    int overflow = 0;
    number = PyLong_AsLongLongAndOverflow(whole.get(), &overflow);
    if (overflow != 0) number = PyLong_AsUnsignedLongLong(whole.get());
  }
  if (PyErr_Occurred() != nullptr) throw ErrorIsSet{};
  return number;
}

PyObject* Converter<Number>::to(Number number) {
  if (number.dtype() == DType::f64) return checked(PyFloat_FromDouble(number.as<double>()));
  return checked(number.dtype() == DType::i64 ? PyLong_FromLongLong(number.as<std::int64_t>())
                                              : PyLong_FromUnsignedLongLong(number.bits()));
}

PyObject* describe_format(const FrameFormat& format) {
  const DTypeTraits& traits = traits_of(format.dtype);
  return Py_BuildValue("NNCiN", tuple_of(std::span(format.shape)),
                       Converter<std::string>::to(std::string(traits.name)), static_cast<int>(traits.kind),
                       static_cast<int>(traits.component_bytes), Converter<bool>::to(traits.complex));
}

PyObject* describe_stamp(const std::vector<Field>& fields, const FrameStamp& stamp) {
  const auto values = owned(PyDict_New());
  for (std::size_t i = 0; i < fields.size(); ++i) {
    if (PyDict_SetItemString(values.get(), fields[i].name.c_str(),
                             owned(Converter<Number>::to(stamp.fields[i])).get()) != 0)
      throw ErrorIsSet{};
  }
  return Py_BuildValue("KLO", static_cast<unsigned long long>(stamp.id),
                       static_cast<long long>(stamp.time_ns), values.get());
}

PyObject* describe_labels(const Loan& loan) {
  TextMap units;
  for (const Field& field : loan.fields()) units[field.name] = field.unit;
  for (const Column& column : loan.format().table) units[column.name] = column.unit;
  return Py_BuildValue("NNNN", Converter<std::string>::to(loan.stream_name()),
                       Converter<TextMap>::to(loan.metadata()), Converter<TextMap>::to(loan.attributes()),
                       Converter<TextMap>::to(units));
}

PyObject* describe_columns(const FrameFormat& format, const std::byte* table, std::size_t rows) {
  const auto columns = owned(PyList_New(0));
  const auto cells = TableView(format, table).cells();
  for (std::size_t i = 0; i < cells.size(); ++i) {
    const Column& column = format.table[i];
    FrameFormat array{{rows}, column.dtype};
    if (column.length > 0) array.shape.push_back(column.length);
    const auto one = owned(Py_BuildValue("NNN", Converter<std::string>::to(column.name),
                                         Converter<void*>::to(const_cast<std::byte*>(cells[i].data())),
                                         describe_format(array)));
    if (PyList_Append(columns.get(), one.get()) != 0) throw ErrorIsSet{};
  }
  return Py_NewRef(columns.get());
}

}  // namespace framewire::python
