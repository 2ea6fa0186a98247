#pragma once

#include "framewire/device.h"
#include "pipeline/base/core/process_scope.h"
#include "pipeline/base/core/run_control.h"
#include "pipeline/base/core/threads.h"

namespace framewire {

/// What an end of a link has of the node that it runs in.
struct EndpointContext {
  Device& device;
  RunControl& control;
  Pollers& pollers;
  ProcessScope& process;
};

}  // namespace framewire
