// Between the `python` step and the package's native module, which alone is built against Python.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "framewire/transform.h"
#include "stages/program/lent_ring.h"

namespace framewire {

/// A user's function, loaded. Any thread may call it, and none needs to hold the GIL.
class PythonFunction {
 public:
  /// Where one of a frame's values is.
  struct Place {
    /// Null for an output that the step does not have.
    std::shared_ptr<LentRing> ring;
    std::uint32_t slot = 0;
  };

  struct Call {
    const FrameStamp& stamp;
    Place input;
    Place output;
    /// Null unless it has a table.
    std::byte* table = nullptr;
    Number* figures = nullptr;
  };

  virtual ~PythonFunction() = default;
  /// Returns when all the function's work is done, on the GPU too.
  virtual void call(const Call& call) = 0;
};

struct PythonHost {
  /// Of the interface that the module was built for.
  const char* interface;
  /// `source` is a file, a module, or what the package has put in a callable's place. Throws an InputError.
  std::unique_ptr<PythonFunction> (*load)(const std::string& source, const std::string& name,
                                          const Binding& binding);
  /// Throws for what would make load() fail, as far as that shows without running the user's code.
  void (*check)(const std::string& source, const std::string& name);
};

/// The module has its PythonHost in a capsule of this name.
inline constexpr const char* kPythonHostCapsule = "framewire._native.step_host";

/// From the interpreter that this process runs in. If there is none, starts that of the `python3` on PATH in
/// it. Throws an InputError with the remedy.
const PythonHost& python_host();

}  // namespace framewire
