#include "pipeline/engine/preview/previewer.h"

#include "pipeline/base/core/log.h"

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

Previewer::Previewer(PreviewRequests& requests, const Pipeline& pipeline, Device& device, GiveBack give_back)
    : requests_(requests),
      plan_(pipeline.plan),
      maker_(pipeline, device),
      give_back_(std::move(give_back)),
      thread_(start_thread("preview", [this] { run(); })) {
  requests.forget_pictures();
}

Previewer::~Previewer() {
  closing_ = true;
  waker_.wake();
}

std::optional<std::size_t> Previewer::borrow(
    FramePlace place, const std::function<bool(std::optional<std::size_t> behind)>& is_open) {
  auto view = requests_.next_order([&](const PictureView& wanted) {
    const auto step = maker_.find_step(wanted.step);
    return step && is_open(plan_.steps[*step].behind);
  });
  if (!view) return std::nullopt;
  const std::size_t step = *maker_.find_step(view->step);
  job_ = {std::move(*view), step, place, Clock::now()};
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
    const bool on_gpu = plan_.values[plan_.steps[job_.step].output].memory == Memory::gpu;
    const Duration rest = take_picture() * (on_gpu ? kRestsForEachLoanOnGpu : kRestsForEachLoanOnCpu);
    rest_until(Clock::now() + std::clamp<Duration>(rest, kShortestRest, kLongestRest));
    busy_ = false;
  }
}

Duration Previewer::take_picture() {
  std::shared_ptr<Picture> picture;
  try {
    picture = std::make_shared<Picture>(maker_.read_frame(job_.view, job_.step, job_.place));
  } catch (const std::exception& error) {
    log::sparingly(fmt::format("no picture of '{}': {}", job_.view.step, error.what()));
  }
  give_back_(job_.place.lane, plan_.steps[job_.step].output == 0);
  const Duration borrowed_for = Clock::now() - job_.start;
  if (picture) {
    maker_.add_pixels(*picture);
    picture->borrowed_for = borrowed_for;
    requests_.deliver(job_.view, std::move(picture));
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
