// Turns C++ functions into Python's, on its stable interface, which pybind11 and nanobind lack in 3.11.
#pragma once

#include <Python.h>

#include <cmath>
#include <tuple>
#include <typeinfo>
#include <utility>

#include "framewire/framewire.h"

namespace framewire::python {

/// Python has set its error already.
struct ErrorIsSet {};

inline PyObject* checked(PyObject* object) {
  if (object == nullptr) throw ErrorIsSet{};
  return object;
}

/// Runs `work` while Python's other threads run too.
template <class Work>
auto without_gil(Work work) {
  PyThreadState* state = PyEval_SaveThread();
  // No destructor takes it back: at exit Python ends a daemon thread there by unwinding its stack.
  std::optional<decltype(work())> result;
  std::exception_ptr failure;
  try {
    result.emplace(work());
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  PyEval_RestoreThread(state);
  if (failure) std::rethrow_exception(failure);
  return std::move(result).value();
}

/// Python holds a C++ object as a capsule with a std::shared_ptr to its base: Run, Loan or itself.
template <class T>
using BaseOf = std::conditional_t<std::is_base_of_v<Run, T>, Run,
                                  std::conditional_t<std::is_base_of_v<Loan, T>, Loan, T>>;

struct Handle {
  std::shared_ptr<void> object;
  const std::type_info* base;
  const std::type_info* type;
};

inline constexpr const char* kHandleName = "framewire.handle";

/// Sees a loan's end. A weak_ptr to the loan itself would expire before its destructor has run.
using Watch = std::weak_ptr<void>;

struct LoanOwner {
  std::shared_ptr<void> until_ended = std::make_shared<bool>();
  template <class T>
  void operator()(T* loan) {
    delete loan;
    until_ended.reset();
  }
};

template <class T>
struct Converter;

template <class T>
struct Converter<std::shared_ptr<T>> {
  static std::shared_ptr<T> from(PyObject* object) {
    const auto* handle = static_cast<Handle*>(PyCapsule_GetPointer(object, kHandleName));
    if (handle == nullptr) throw ErrorIsSet{};
    if (*handle->base != typeid(T) && *handle->type != typeid(T))
      throw InputError("a handle of another type");
    return std::static_pointer_cast<T>(std::static_pointer_cast<BaseOf<T>>(handle->object));
  }

  static PyObject* to(std::shared_ptr<T> object) {
    if (!object) return Py_NewRef(Py_None);
    auto handle = std::make_unique<Handle>(
        Handle{std::shared_ptr<BaseOf<T>>(std::move(object)), &typeid(BaseOf<T>), &typeid(T)});
    PyObject* capsule = checked(PyCapsule_New(handle.get(), kHandleName, [](PyObject* dying) {
      const std::unique_ptr<Handle> owned(static_cast<Handle*>(PyCapsule_GetPointer(dying, kHandleName)));
      // A stream may take a while to drain.
      if (*owned->base == typeid(Run))
        without_gil([&] { return std::exchange(owned->object, {}) != nullptr; });
    }));
    std::ignore = handle.release();
    return capsule;
  }
};

template <>
struct Converter<PyObject*> {
  static PyObject* from(PyObject* object) { return object; }
  static PyObject* to(PyObject* object) { return checked(object); }
};

template <>
struct Converter<bool> {
  static bool from(PyObject* object) { return object == Py_True; }
  static PyObject* to(bool value) { return PyBool_FromLong(value ? 1 : 0); }
};

template <>
struct Converter<std::int64_t> {
  static std::int64_t from(PyObject* object) {
    const std::int64_t value = PyLong_AsLongLong(object);
    if (value == -1 && PyErr_Occurred() != nullptr) throw ErrorIsSet{};
    return value;
  }
};

template <>
struct Converter<void*> {
  static void* from(PyObject* object) {
    void* address = PyLong_AsVoidPtr(object);
    if (address == nullptr && PyErr_Occurred() != nullptr) throw ErrorIsSet{};
    return address;
  }
  static PyObject* to(void* address) { return checked(PyLong_FromVoidPtr(address)); }
};

/// In seconds.
template <>
struct Converter<Timeout> {
  static Timeout from(PyObject* object) {
    constexpr double kLongest = 1e9;
    const double seconds = PyFloat_AsDouble(object);
    if (PyErr_Occurred() != nullptr) throw ErrorIsSet{};
    if (std::isnan(seconds) || seconds < 0 || seconds > kLongest)
      throw InputError("a time must be from 0 to 1e9 seconds");
    return std::chrono::duration_cast<Timeout>(std::chrono::duration<double>(seconds));
  }
};

/// Bytes that are not UTF-8, as a path or a peer's text may have, survive both ways.
template <>
struct Converter<std::string> {
  static std::string from(PyObject* object) {
    const std::shared_ptr<PyObject> bytes(
        checked(PyUnicode_AsEncodedString(object, "utf-8", "surrogateescape")), Py_DecRef);
    return {PyBytes_AsString(bytes.get()), static_cast<std::size_t>(PyBytes_Size(bytes.get()))};
  }
  static PyObject* to(const std::string& text) {
    return checked(
        PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape"));
  }
};

template <class T>
struct Converter<std::optional<T>> {
  static std::optional<T> from(PyObject* object) {
    return object == Py_None ? std::nullopt : std::optional(Converter<T>::from(object));
  }
};

template <>
struct Converter<TextMap> {
  static TextMap from(PyObject* object) {
    TextMap map;
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t at = 0; PyDict_Next(object, &at, &key, &value) != 0;)
      map[Converter<std::string>::from(key)] = Converter<std::string>::from(value);
    return map;
  }
  static PyObject* to(const TextMap& map) {
    const std::shared_ptr<PyObject> dict(checked(PyDict_New()), Py_DecRef);
    for (const auto& [key, value] : map) {
      const std::shared_ptr<PyObject> name(Converter<std::string>::to(key), Py_DecRef);
      const std::shared_ptr<PyObject> text(Converter<std::string>::to(value), Py_DecRef);
      if (PyDict_SetItem(dict.get(), name.get(), text.get()) != 0) throw ErrorIsSet{};
    }
    return Py_NewRef(dict.get());
  }
};

template <class Number>
PyObject* tuple_of(std::span<const Number> numbers) {
  PyObject* tuple = checked(PyTuple_New(static_cast<Py_ssize_t>(numbers.size())));
  for (std::size_t i = 0; i < numbers.size(); ++i)
    PyTuple_SetItem(tuple, static_cast<Py_ssize_t>(i),
                    PyLong_FromLongLong(static_cast<long long>(numbers[i])));
  return tuple;
}

/// Sets Python's error: the package's InputError or StreamError.
void raise_in_python(const std::exception& error);

template <class Result, class... Parameters>
PyObject* call(Result (*function)(Parameters...), std::span<PyObject* const> given) {
  if (given.size() != sizeof...(Parameters)) throw InputError("a wrong number of arguments");
  const auto arguments = [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    // Braces keep the order.
    return std::tuple<std::decay_t<Parameters>...>{
        Converter<std::decay_t<Parameters>>::from(given[Index])...};
  }(std::index_sequence_for<Parameters...>());
  if constexpr (std::is_void_v<Result>) {
    std::apply(function, arguments);
    return Py_NewRef(Py_None);
  } else {
    return Converter<Result>::to(std::apply(function, arguments));
  }
}

template <auto Function>
PyMethodDef method(const char* name) {
  const auto wrapper = [](PyObject* /*module*/, PyObject* const* given, Py_ssize_t count) -> PyObject* {
    try {
      return call(Function, {given, static_cast<std::size_t>(count)});
    } catch (const ErrorIsSet&) {
      return nullptr;
    } catch (const std::exception& error) {
      raise_in_python(error);
      return nullptr;
    }
  };
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(+wrapper)), METH_FASTCALL,
          nullptr};
}

}  // namespace framewire::python
