#include "config/loader/plugins.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <fstream>

#include "framewire/plugin.h"
#include "pipeline/base/core/text.h"

namespace framewire {
namespace {

/// Read from the file, because loading one of another version would run its constructors, or fail on a
/// symbol.
std::optional<std::string> interface_of(const std::filesystem::path& file) {
  constexpr std::string_view kMark = FRAMEWIRE_PLUGIN_MARK;
  constexpr std::size_t kLongestVersion = 16;
  std::ifstream stream(file, std::ios::binary);
  if (!stream) throw InputError(fmt::format("cannot be read: {}; check the path", errno_text(errno)));
  std::string window;
  for (std::string block(kMiB, '\0'); stream.read(block.data(), kMiB).gcount() > 0;) {
    window.erase(0, window.size() - std::min(window.size(), kMark.size() + kLongestVersion));
    window.append(block, 0, stream.gcount());
    for (auto at = window.find(kMark); at != std::string::npos; at = window.find(kMark, at + 1)) {
      const std::size_t first = at + kMark.size();
      const std::size_t end = window.find_first_not_of("0123456789", first);
      if (end != std::string::npos && end > first && end - first <= kLongestVersion && window[end] == '\0')
        return window.substr(first, end - first);
    }
  }
  return std::nullopt;
}

/// Python loads the library privately, and a plugin must find the engine's functions in it.
void share_own_symbols() {
  Dl_info own{};
  if (::dladdr(reinterpret_cast<void*>(&share_own_symbols), &own) != 0)
    ::dlopen(own.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
}

void add_steps_of(const std::filesystem::path& file, Registry& registry) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(file, error))
    throw InputError(fmt::format("{}; check the path", error ? error.message() : "is not a file"));
  const auto interface = interface_of(file);
  if (!interface) throw InputError("is no plugin; give a shared library that uses FRAMEWIRE_PLUGIN");
  if (*interface != FRAMEWIRE_PLUGIN_INTERFACE) {
    throw InputError(
        fmt::format("was built for plugin interface {}, and this framewire has {}; build it again with this "
                    "one's headers",
                    *interface, FRAMEWIRE_PLUGIN_INTERFACE));
  }
  share_own_symbols();
  void* handle = ::dlopen(std::filesystem::absolute(file).c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = handle != nullptr ? ::dlsym(handle, "framewire_add_steps") : nullptr;
  if (entry == nullptr) {
    throw InputError(
        fmt::format("cannot be loaded: {}; build it for this host, and install what it links", ::dlerror()));
  }
  const std::size_t earlier = registry.types().size();
  reinterpret_cast<void (*)(Registry&)>(entry)(registry);
  for (std::size_t index = earlier; index < registry.types().size(); ++index) {
    if (const std::string name = registry.types()[index]->name(); name.empty() || name != lowercase(name))
      throw InputError(fmt::format("names a step '{}', which no config could; use lower case", name));
  }
}

}  // namespace

void load_plugin(const std::filesystem::path& file, Registry& registry) try {
  add_steps_of(file, registry);
} catch (const std::exception& error) {
  throw InputError(fmt::format("the plugin '{}': {}", file.string(), error.what()));
}

}  // namespace framewire
