#include "pipeline/base/core/shared_library.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include "pipeline/base/core/error.h"

namespace framewire {

SharedLibrary::SharedLibrary(std::string name, const std::string& other_folder)
    : name_(std::move(name)), handle_(::dlopen(name_.c_str(), RTLD_NOW)) {
  if (!loaded()) error_ = ::dlerror();
  if (!loaded() && !other_folder.empty()) handle_ = ::dlopen((other_folder + "/" + name_).c_str(), RTLD_NOW);
}

void* SharedLibrary::address_of(const char* function) const {
  void* address = loaded() ? ::dlsym(handle_, function) : nullptr;
  if (address == nullptr)
    throw RunError(fmt::format("{} lacks {}; install a later release of it", name_, function));
  return address;
}

}  // namespace framewire
