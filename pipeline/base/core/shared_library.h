#pragma once

#include <string>

namespace framewire {

/// A library that is loaded only when it is needed, so that the program starts without it. It stays loaded.
class SharedLibrary {
 public:
  /// Looks where the loader does, and then in `other_folder`.
  explicit SharedLibrary(std::string name, const std::string& other_folder = {});

  bool loaded() const { return handle_ != nullptr; }
  const std::string& why_not_loaded() const { return error_; }
  const std::string& name() const { return name_; }

  /// Throws a RunError if it has no such function.
  template <class Function>
  Function find(const char* function) const {
    return reinterpret_cast<Function>(address_of(function));
  }

 private:
  void* address_of(const char* function) const;

  std::string name_;
  void* handle_;
  std::string error_;
};

inline constexpr const char* kCudaLibraries = "/usr/local/cuda/lib64";

}  // namespace framewire
