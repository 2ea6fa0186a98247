// For sources and sinks that run threads of their own, and so see more than a plugin does.
#pragma once

#include <memory>
#include <utility>

#include "framewire/sink.h"
#include "framewire/source.h"
#include "pipeline/base/core/process_scope.h"
#include "pipeline/base/core/run_control.h"
#include "pipeline/base/core/threads.h"
#include "pipeline/base/frame/frame_sink.h"
#include "pipeline/base/frame/frame_source.h"

namespace framewire {

template <class Running, class... Arguments>
std::unique_ptr<Source> make_source(Arguments&&... arguments) {
  return std::make_unique<Source>(std::make_unique<Running>(std::forward<Arguments>(arguments)...));
}

template <class Running, class... Arguments>
std::unique_ptr<Sink> make_sink(Arguments&&... arguments) {
  return std::make_unique<Sink>(std::make_unique<Running>(std::forward<Arguments>(arguments)...));
}

}  // namespace framewire
