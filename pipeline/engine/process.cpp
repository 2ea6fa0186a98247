#include "pipeline/engine/process.h"

#include "pipeline/engine/plan/device_choice.h"

namespace framewire {

Process::Process(bool serving, StatusBoard* board, PreviewRequests* previews)
    : board_(board), previews_(previews) {
  scope_.serving = serving;
  if (board == nullptr) return;
  scope_.on_link_status = [board](const StepReport& step) { board->post(step); };
}

Device& Process::device_for(const PipelineConfig& config, RunControl& control) {
  if (!device_) {
    device_ = open_device(config, control);
    device_fallbacks_ = control.fallbacks();
  }
  for (const Fallback& fallback : device_fallbacks_) control.note_fallback(fallback);
  return *device_;
}

void Process::check_device() const try {
  if (device_) device_->make_stream()->synchronize();
} catch (const RunError& error) {
  throw RunError(std::string("only a new process can use the GPU again: ") + error.what());
}

void Process::begin(StreamInfo& stream) {
  stream.number = ++streams_;
  stream.started_ns = utc_now_ns();
  const std::int64_t second = stream.started_ns / 1'000'000'000;
  if (std::exchange(last_second_, second) != second) streams_that_second_ = 0;
  stream.earlier_that_second = streams_that_second_++;
  if (board_ != nullptr) board_->begin_stream(stream);
}

}  // namespace framewire
