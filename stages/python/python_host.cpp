#include "stages/python/python_host.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <filesystem>
#include <mutex>

#include "framewire/plugin.h"
#include "pipeline/base/core/text.h"

namespace framewire {
namespace {

/// From Python's stable interface.
template <class Result, class... Arguments>
Result call_python(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(::dlsym(RTLD_DEFAULT, name))(arguments...);
}

std::string library_of_python3() {
  constexpr const char* kCommand =
      "python3 -c \"import sysconfig as s; "
      "print('{}/libpython{}.so.1.0'.format(*s.get_config_vars('LIBDIR', 'LDVERSION')))\" 2>/dev/null";
  // The command is fixed, and PATH is how users choose a Python.
  // NOLINTNEXTLINE(cert-env33-c,bugprone-command-processor)
  const std::unique_ptr<FILE, int (*)(FILE*)> answer(::popen(kCommand, "re"), ::pclose);
  std::array<char, 4096> line{};
  if (!answer || std::fgets(line.data(), line.size(), answer.get()) == nullptr)
    throw InputError("there is no python3 on PATH; install it, or activate the environment that has it");
  return std::string(trimmed(line.data()));
}

/// As at a script's end: its exit handlers run and its files are closed. The main thread's objects go before
/// any library's static ones, which Python's modules still need for that.
struct PythonEnd {
  ~PythonEnd() {
    call_python<int>("PyGILState_Ensure");
    call_python<int>("Py_FinalizeEx");
  }
};

void start_python() {
  const std::string library = library_of_python3();
  // Global, as extension modules expect to find Python in the process.
  if (::dlopen(library.c_str(), RTLD_NOW | RTLD_GLOBAL) == nullptr) {
    throw InputError(fmt::format(
        "cannot load Python: {}; install libpython3, or run the config from Python with framewire.run()",
        ::dlerror()));
  }
  call_python<void>("Py_InitializeEx", 0);
  // Where a build, a bundle and an installation have the package.
  const auto prefix = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
  for (const char* folder : {"python", "lib/python3/dist-packages"}) {
    void* text = call_python<void*>("PyUnicode_DecodeFSDefault", (prefix / folder).c_str());
    call_python<int>("PyList_Append", call_python<void*>("PySys_GetObject", "path"), text);
    call_python<void>("Py_DecRef", text);
  }
  call_python<void*>("PyEval_SaveThread");
  if (::gettid() == ::getpid()) thread_local const PythonEnd end;
}

}  // namespace

const PythonHost& python_host() {
  static std::mutex mutex;
  {
    const std::scoped_lock lock(mutex);
    if (::dlsym(RTLD_DEFAULT, "Py_IsInitialized") == nullptr) start_python();
  }
  const int gil = call_python<int>("PyGILState_Ensure");
  const auto* host = call_python<const PythonHost*>("PyCapsule_Import", kPythonHostCapsule, 0);
  if (host == nullptr) call_python<void>("PyErr_Clear");
  call_python<void>("PyGILState_Release", gil);
  if (host == nullptr || std::string_view(host->interface) != FRAMEWIRE_PLUGIN_INTERFACE)
    throw InputError(
        "python3 cannot import this release's package framewire, or NumPy; install them for it, or put "
        "another on PATH");
  return *host;
}

}  // namespace framewire
