#include "pipeline/engine/preview/previewer.h"

#include "pipeline/core/log.h"

namespace framewire {
namespace {

/// However many watch, pictures are this far apart, and memory is on loan for a small share of the time:
/// a tenth on the CPU, where the steps have other cores, and a hundredth on a GPU, all of which a kernel
/// takes.
constexpr std::chrono::milliseconds kShortestRest(40);
constexpr std::chrono::seconds kLongestRest(2);
constexpr int kRestsForEachLoanOnCpu = 9;
constexpr int kRestsForEachLoanOnGpu = 99;

}  // namespace

Previewer::Previewer(PreviewDesk& desk, const Assembly& assembly, Device& device,
                     std::function<void()> give_back)
    : desk_(desk),
      plan_(assembly.plan),
      photographer_(assembly, device),
      give_back_(std::move(give_back)),
      thread_(start_thread("preview", [this] { run(); })) {
  desk.forget_pictures();
}

Previewer::~Previewer() {
  closing_ = true;
  waker_.wake();
}

std::optional<std::size_t> Previewer::borrow(const FrameStamp& frame, FramePlace place,
                                             const std::function<bool(std::size_t step)>& has_output) {
  auto view = desk_.next_order([&](const PictureView& wanted) {
    const auto step = photographer_.find_step(wanted.step);
    return step && has_output(*step);
  });
  if (!view) return std::nullopt;
  const std::size_t step = *photographer_.find_step(view->step);
  sitting_ = {std::move(*view), step, frame, place, Clock::now()};
  busy_ = true;
  waker_.wake();
  return plan_.steps[step].output;
}

void Previewer::run() {
  while (!closing_) {
    if (!busy_) {
      waker_.sleep();
      continue;
    }
    const bool on_gpu = plan_.values[plan_.steps[sitting_.step].output].memory == Memory::gpu;
    const Duration rest = take_picture() * (on_gpu ? kRestsForEachLoanOnGpu : kRestsForEachLoanOnCpu);
    rest_until(Clock::now() + std::clamp<Duration>(rest, kShortestRest, kLongestRest));
    busy_ = false;
  }
}

Duration Previewer::take_picture() {
  std::shared_ptr<Picture> picture;
  try {
    picture = std::make_shared<Picture>(
        photographer_.expose(sitting_.view, sitting_.step, sitting_.frame, sitting_.place));
  } catch (const std::exception& error) {
    log::sparingly(fmt::format("no picture of '{}': {}", sitting_.view.step, error.what()));
  }
  give_back_();
  const Duration borrowed_for = Clock::now() - sitting_.start;
  if (picture) {
    photographer_.develop(*picture);
    picture->borrowed_for = borrowed_for;
    desk_.deliver(sitting_.view, std::move(picture));
  }
  return borrowed_for;
}

void Previewer::rest_until(TimePoint time) {
  while (!closing_ && Clock::now() < time) {
    SleepPlan plan;
    plan.no_later_than(time);
    waker_.sleep(std::move(plan));
  }
}

}  // namespace framewire
