#include "apps/python/step.h"

#include <thread>

#include "apps/python/values.h"
#include "framewire/plugin.h"

namespace framewire::python {
namespace {

/// Runs `work` with the GIL, and turns Python's error into an `Error`.
template <class Error, class Work>
void with_gil(Work work) {
  const PyGILState_STATE gil = PyGILState_Ensure();
  std::exception_ptr failure;
  try {
    work();
  } catch (const ErrorIsSet&) {
    PyObject* type = nullptr;
    PyObject* value = nullptr;
    PyObject* trace = nullptr;
    PyErr_Fetch(&type, &value, &trace);
    PyErr_NormalizeException(&type, &value, &trace);
    failure = std::make_exception_ptr(Error(Converter<std::string>::from(owned(PyObject_Str(value)).get())));
    for (PyObject* part : {type, value, trace}) Py_XDECREF(part);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  PyGILState_Release(gil);
  if (failure) std::rethrow_exception(failure);
}

std::shared_ptr<StepLoan> lend(const PythonFunction::Place& place) {
  return place.ring ? std::shared_ptr<StepLoan>(new StepLoan(place), LoanOwner()) : nullptr;
}

/// Else Python forgets a worker after each call, and with it what libraries keep for each thread, such as
/// CuPy's handles and plans. The GIL must be held.
void keep_thread_state() {
  thread_local bool is_kept = false;
  if (!std::exchange(is_kept, true)) PyGILState_Ensure();
}

void check_function(const std::string& source, const std::string& name) {
  with_gil<InputError>([&] {
    owned(PyObject_CallMethod(owned(PyImport_ImportModule("framewire._step")).get(), "check", "NN",
                              Converter<std::string>::to(source), Converter<std::string>::to(name)));
  });
}

class LoadedFunction final : public PythonFunction {
 public:
  LoadedFunction(const std::string& source, const std::string& name, const Binding& binding)
      : figures_(binding.figures) {
    if (!binding.outputs.empty()) table_ = binding.outputs.front().format;
    with_gil<InputError>([&] {
      TextMap figures;
      for (const Field& figure : figures_) figures[figure.name] = name_of(figure.dtype);
      step_ = checked(PyObject_CallMethod(owned(PyImport_ImportModule("framewire._step")).get(), "Step",
                                          "NNN", Converter<std::string>::to(source),
                                          Converter<std::string>::to(name), Converter<TextMap>::to(figures)));
    });
  }
  LoadedFunction(const LoadedFunction&) = delete;
  LoadedFunction& operator=(const LoadedFunction&) = delete;

  ~LoadedFunction() override {
    // A stream that was left behind can end after Python has.
    if (Py_IsInitialized() == 0) return;
    const PyGILState_STATE gil = PyGILState_Ensure();
    Py_XDECREF(PyObject_CallMethod(step_, "close", nullptr));
    PyErr_Clear();
    Py_DecRef(step_);
    PyGILState_Release(gil);
  }

  void call(const Call& call) override {
    const auto input = lend(call.input);
    const auto output = lend(call.output);
    const auto is_kept = [&] { return input.use_count() > 1 || output.use_count() > 1; };
    with_gil<RunError>([&] {
      keep_thread_state();
      call_with(call, input, output);
      // Arrays in reference cycles hold them too.
      if (is_kept()) PyGC_Collect();
    });
    if (is_kept()) {
      throw RunError("the function has kept frame " + std::to_string(call.stamp.id) +
                     " or an array over it, whose memory goes to a later frame; keep a copy");
    }
    input->await_work();
    if (output) output->await_work();
  }

 private:
  static PyObject* describe(const std::shared_ptr<StepLoan>& loan) {
    if (!loan) return Py_NewRef(Py_None);
    return Py_BuildValue("NN", Converter<std::shared_ptr<StepLoan>>::to(loan),
                         Converter<void*>::to(loan->data()));
  }

  void call_with(const Call& call, const std::shared_ptr<StepLoan>& input,
                 const std::shared_ptr<StepLoan>& output) {
    const FrameFormat& format = input->format();
    if (!std::exchange(has_labels_, true))
      owned(PyObject_CallMethod(step_, "take_labels", "(N)", describe_labels(*input)));
    if (table_)
      *reinterpret_cast<TableHeader*>(call.table) = {0, static_cast<std::uint32_t>(table_->most_rows())};
    const auto made = owned(PyObject_CallMethod(
        step_, "call", "NNNNN", describe_stamp(input->fields(), call.stamp), describe(input),
        format.is_table() ? describe_columns(format, input->data(), TableView(format, input->data()).rows())
                          : Py_NewRef(Py_None),
        describe(output),
        table_ ? describe_columns(*table_, call.table, table_->most_rows()) : Py_NewRef(Py_None)));
    if (table_)
      reinterpret_cast<TableHeader*>(call.table)->rows =
          Converter<Number>::from(PyTuple_GetItem(made.get(), 0)).as<std::uint32_t>();
    for (std::size_t i = 0; i < figures_.size(); ++i)
      call.figures[i] = Converter<Number>::from(
          checked(PyDict_GetItemString(PyTuple_GetItem(made.get(), 1), figures_[i].name.c_str())));
  }

  std::vector<Field> figures_;
  std::optional<FrameFormat> table_;
  PyObject* step_ = nullptr;
  bool has_labels_ = false;
};

}  // namespace

void StepLoan::await_work() {
  lent_->note_work(slot_.value(), streams_);
  while (!lent_->work_is_done(slot_.value())) std::this_thread::yield();
}

void await_work(const std::shared_ptr<StepLoan>& loan) {
  without_gil([&] {
    loan->await_work();
    return true;
  });
}

void fill_output(const std::shared_ptr<StepLoan>& output, void* source) {
  without_gil([&] {
    output->fill_from(source);
    return true;
  });
}

const PythonHost& step_host() {
  static const PythonHost host{FRAMEWIRE_PLUGIN_INTERFACE,
                               [](const std::string& source, const std::string& name,
                                  const Binding& binding) -> std::unique_ptr<PythonFunction> {
                                 return std::make_unique<LoadedFunction>(source, name, binding);
                               },
                               check_function};
  return host;
}

}  // namespace framewire::python
