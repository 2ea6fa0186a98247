#pragma once

#include "pipeline/base/core/run_control.h"

namespace framewire {

/// Call first in main(), before any thread starts.
///
/// While a SignalScope lives, the first SIGINT or SIGTERM drains its stream, the second gives up the frames
/// under way, and the third ends the process. With none, the first is only noted.
void handle_signals();

/// Whether SIGINT or SIGTERM has come.
bool interrupted();

class SignalScope {
 public:
  explicit SignalScope(RunControl& control);
  SignalScope(const SignalScope&) = delete;
  SignalScope& operator=(const SignalScope&) = delete;
  ~SignalScope();

 private:
  RunControl& control_;
};

}  // namespace framewire
