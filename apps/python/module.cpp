// framewire._native: the library as plain functions. _native.pyi has their types, and the package their
// manners.
#include <array>

#include "apps/python/binding.h"
#include "apps/python/dlpack.h"
#include "apps/python/step.h"
#include "apps/python/values.h"
#include "pipeline/base/core/error.h"

namespace framewire::python {
namespace {

template <class T>
using Held = const std::shared_ptr<T>&;
using Text = const std::string&;

template <class T, class... Arguments>
std::shared_ptr<T> start(const Arguments&... arguments) {
  return without_gil([&] { return std::make_shared<T>(arguments...); });
}

template <class T>
std::shared_ptr<T> shared(std::optional<T> loan) {
  return loan ? std::shared_ptr<T>(new T(std::move(*loan)), LoanOwner()) : nullptr;
}

Config config_of(Text path, const std::optional<std::string>& yaml, const Keys& keys) {
  return {path, yaml, keys};
}

std::shared_ptr<Run> start_run(Text path, const std::optional<std::string>& yaml, const Keys& keys,
                               std::optional<Timeout> duration) {
  return start<Run>(config_of(path, yaml, keys), duration);
}

template <class T>
std::shared_ptr<T> start_from_config(Text path, const std::optional<std::string>& yaml, const Keys& keys) {
  return start<T>(config_of(path, yaml, keys));
}

std::shared_ptr<Sender> start_sender(Text address, PyObject* axes, Text dtype, const Keys& keys) {
  FrameFormat format;
  for (Py_ssize_t axis = 0; axis < PyTuple_Size(axes); ++axis)
    format.shape.push_back(Converter<std::int64_t>::from(PyTuple_GetItem(axes, axis)));
  const auto known = parse_dtype(dtype);
  if (!known)
    throw InputError("frames cannot be of the type '" + dtype + "'; use one such as uint16 or float32");
  format.dtype = *known;
  return start<Sender>(address, format, keys);
}

std::shared_ptr<Receiver> start_receiver(Text address, const Keys& keys) {
  return start<Receiver>(address, keys);
}

void interrupt(Held<Run> run) { run->interrupt(); }
void break_off(Held<Run> run, Text reason) { run->break_off(reason); }
void abort(Held<Run> run, Text reason) { run->abort(reason); }
bool wait(Held<Run> run, Timeout timeout) {
  return without_gil([&] { return run->wait_for(timeout); });
}
using Change = std::shared_future<std::uint64_t>;
std::shared_ptr<Change> change(Held<Run> run, const Keys& keys) {
  return std::make_shared<Change>(run->change(keys));
}
PyObject* await_change(Held<Change> change, Timeout timeout) {
  const bool is_known = without_gil([&] { return change->wait_for(timeout) == std::future_status::ready; });
  return is_known ? Converter<Number>::to(change->get()) : Py_NewRef(Py_None);
}
std::string report(Held<Run> run) { return run->summary().json; }
void raise_failure(Held<Run> run) { run->finish(); }

template <class T>
void end(Held<T> run) {
  run->end();
}
template <class T>
bool stalled(Held<T> run) {
  return run->stalled();
}

std::shared_ptr<Slot> acquire(Held<Sender> sender, Timeout timeout) {
  return without_gil([&] { return shared(sender->acquire_within(timeout)); });
}
void skip(Held<Sender> sender, std::int64_t frames, Text reason) { sender->skip(frames, reason); }
void fill(Held<Slot> slot, void* source) {
  without_gil([&] {
    slot->fill_from(source, slot->format().bytes());
    return true;
  });
}
void set_field(Held<Slot> slot, Text name, Number value) { slot->set_field(name, value); }
void publish(Held<Slot> slot, std::optional<std::int64_t> time_ns) { slot->publish(time_ns); }

std::shared_ptr<Frame> next_frame(Held<Receiver> receiver, Timeout timeout) {
  return without_gil([&] { return shared(receiver->next_within(timeout)); });
}
void mark_unfinished(Held<Frame> frame) { frame->mark_unfinished(); }
bool ended(Held<Receiver> receiver) { return receiver->ended(); }

PyObject* sender_format(Held<Sender> sender) { return describe_format(sender->format()); }
PyObject* loan_format(Held<Loan> loan) { return describe_format(loan->format()); }
PyObject* place(Held<Loan> loan) {
  return Py_BuildValue("Ni", Converter<bool>::to(loan->on_gpu()), loan->gpu_index());
}
PyObject* stamp(Held<Frame> frame) { return describe_stamp(frame->fields(), frame->stamp()); }
PyObject* labels(Held<Frame> frame) { return describe_labels(*frame); }

PyObject* columns(Held<Frame> frame) {
  return frame->format().is_table() ? describe_columns(frame->format(), frame->data(), frame->table().rows())
                                    : Py_NewRef(Py_None);
}

template <class T>
void* address(Held<T> loan) {
  return const_cast<std::byte*>(loan->data());
}
void* stream(Held<Loan> loan) { return loan->stream(); }
void used_on(Held<Loan> loan, void* cuda_stream) { loan->used_on(cuda_stream); }

std::shared_ptr<Watch> watch(Held<Loan> loan) {
  return std::make_shared<Watch>(std::get_deleter<LoanOwner>(loan)->until_ended);
}
bool is_alive(Held<Watch> loan) { return !loan->expired(); }

void set_log_level(std::int64_t level) { log::set_level(static_cast<log::Level>(level)); }
std::string version() { return FRAMEWIRE_VERSION; }

}  // namespace

void raise_in_python(const std::exception& error) {
  const std::shared_ptr<PyObject> errors(PyImport_ImportModule("framewire._errors"), Py_DecRef);
  const char* name = Failure::from(error).bad_input ? "InputError" : "StreamError";
  const std::shared_ptr<PyObject> type(errors ? PyObject_GetAttrString(errors.get(), name) : nullptr,
                                       Py_DecRef);
  if (type) PyErr_Format(type.get(), "%s", error.what());
}

}  // namespace framewire::python

PyMODINIT_FUNC PyInit__native() {
  using namespace framewire;
  using namespace framewire::python;
  static std::array methods{method<start_run>("start_run"),
                            method<start_sender>("start_sender"),
                            method<start_receiver>("start_receiver"),
                            method<start_from_config<Sender>>("start_sender_from"),
                            method<start_from_config<Receiver>>("start_receiver_from"),
                            method<python::interrupt>("interrupt"),
                            method<break_off>("break_off"),
                            method<python::abort>("abort"),
                            method<python::wait>("wait"),
                            method<change>("change"),
                            method<await_change>("await_change"),
                            method<report>("report"),
                            method<raise_failure>("raise_failure"),
                            method<python::end<Sender>>("end_sender"),
                            method<python::end<Receiver>>("end_receiver"),
                            method<stalled<Sender>>("sender_stalled"),
                            method<stalled<Receiver>>("receiver_stalled"),
                            method<acquire>("acquire"),
                            method<skip>("skip"),
                            method<python::fill>("fill"),
                            method<set_field>("set_field"),
                            method<fill_output>("fill_output"),
                            method<await_work>("await_work"),
                            method<publish>("publish"),
                            method<next_frame>("next_frame"),
                            method<mark_unfinished>("mark_unfinished"),
                            method<ended>("ended"),
                            method<sender_format>("sender_format"),
                            method<loan_format>("loan_format"),
                            method<place>("place"),
                            method<stamp>("stamp"),
                            method<labels>("labels"),
                            method<columns>("columns"),
                            method<address<Slot>>("slot_address"),
                            method<address<Frame>>("frame_address"),
                            method<stream>("stream"),
                            method<used_on>("used_on"),
                            method<python::watch>("watch"),
                            method<is_alive>("is_alive"),
                            method<export_tensor>("export_tensor"),
                            method<inspect_tensor>("inspect_tensor"),
                            method<set_log_level>("set_log_level"),
                            method<python::version>("version"),
                            PyMethodDef{}};
  static PyModuleDef definition{PyModuleDef_HEAD_INIT, "framewire._native", nullptr, -1, methods.data()};
  PyObject* module = PyModule_Create(&definition);
  PyObject* host = PyCapsule_New(const_cast<PythonHost*>(&step_host()), kPythonHostCapsule, nullptr);
  if (module == nullptr || host == nullptr || PyModule_AddObject(module, "step_host", host) != 0)
    return nullptr;
  return module;
}
