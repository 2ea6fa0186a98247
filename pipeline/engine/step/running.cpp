#include "pipeline/engine/step/running.h"

namespace framewire {

Source::Source(std::unique_ptr<FrameSource> running) : running_(std::move(running)) {}
Source::~Source() = default;

Sink::Sink(std::unique_ptr<FrameSink> running) : running_(std::move(running)) {}
Sink::~Sink() = default;

}  // namespace framewire
