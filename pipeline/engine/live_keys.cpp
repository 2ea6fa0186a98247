#include "pipeline/engine/live_keys.h"

#include <fmt/core.h>

#include <set>

#include "pipeline/base/core/text.h"
#include "pipeline/engine/plan/roles.h"

namespace framewire {
namespace {

/// Returns the step's place.
std::size_t set_key(PipelineConfig& config, const NewValue& one) {
  std::vector<std::string> live;
  for (StepConfig& step : config.steps) {
    for (const Key& key : is_transform(step) ? step.type->keys() : std::vector<Key>()) {
      if (!key.live) continue;
      live.push_back(step.name + "." + key.name);
      if (step.name != one.step || key.name != one.key) continue;
      Problems problems;
      check_step(step, problems, [&] {
        if (one.text.size() > LiveKeys::kLongestValue)
          throw KeyError(key.name,
                         fmt::format("a live value has at most {} characters", LiveKeys::kLongestValue));
        blaming_key(key.name, [&] { step.options.set(key, one.value); });
      });
      problems.throw_if_any();
      return static_cast<std::size_t>(&step - config.steps.data());
    }
  }
  throw InputError(
      fmt::format("'{}.{}' cannot be changed while frames flow; {}", one.step, one.key,
                  live.empty() ? "this stream has no live keys" : "its live keys are " + join(live, ", ")));
}

void check_same_memory(const Binding& now, const Binding& planned) {
  const auto formats = [](const Binding& binding) {
    std::vector<std::optional<FrameFormat>> all{binding.output};
    for (const NamedOutput& output : binding.outputs) all.emplace_back(output.format);
    return all;
  };
  if (formats(now) != formats(planned) || now.figures != planned.figures ||
      now.result_bytes != planned.result_bytes || now.scratch_bytes != planned.scratch_bytes)
    throw InputError("with that value its outputs would differ; begin a new stream");
}

}  // namespace

std::future<std::uint64_t> LiveKeys::change(std::vector<NewValue> values) {
  const std::scoped_lock lock(mutex_);
  auto answer = requests_.emplace_back(Request{std::move(values)}).first_frame.get_future();
  review_requests();
  if (waker_) waker_->wake();
  return answer;
}

void LiveKeys::open(std::shared_ptr<Waker> waker) {
  const std::scoped_lock lock(mutex_);
  waker_ = std::move(waker);
}

LiveKeys::Request LiveKeys::take() {
  const std::scoped_lock lock(mutex_);
  Request request = std::move(requests_.front());
  requests_.pop_front();
  has_requests_ = !requests_.empty();
  return request;
}

void LiveKeys::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  review_requests();
}

void LiveKeys::review_requests() {
  for (; closed_ && !requests_.empty(); requests_.pop_front()) {
    requests_.front().first_frame.set_exception(
        std::make_exception_ptr(InputError("the stream has ended, so its keys were not changed")));
  }
  has_requests_ = !requests_.empty();
}

void change_keys(Pipeline& pipeline, const std::vector<NewValue>& values) {
  if (!pipeline.changed_config) pipeline.changed_config = *pipeline.plan.config;
  PipelineConfig& now = *pipeline.changed_config;
  PipelineConfig config = now;
  std::set<std::size_t> changed;
  for (const NewValue& one : values) changed.insert(set_key(config, one));
  Problems problems;
  for (const std::size_t index : changed) {
    const StepConfig& step = config.steps[index];
    check_step(step, problems, [&] {
      step.type->check(step);
      check_same_memory(transform_of(step).bind({&step}, step.input),
                        transform_of(step).bind({&now.steps[index]}, step.input));
    });
  }
  problems.throw_if_any();

  // In place, as a transform may refer to its step's config.
  const auto swap_keys = [&] {
    for (const std::size_t step : changed) std::swap(now.steps[step].options, config.steps[step].options);
    for (const std::size_t step : changed) {
      for (Segment& segment : pipeline.segments) segment.take_keys(now, step);
    }
  };
  try {
    swap_keys();
  } catch (const InputError&) {
    swap_keys();
    throw;
  }
}

}  // namespace framewire
