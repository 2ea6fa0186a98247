#include "pipeline/engine/segment.h"

#include <algorithm>

#include "pipeline/core/text.h"
#include "pipeline/core/trace.h"

namespace framewire {
namespace {

Operand operand_for(const std::vector<Ring>& rings, std::optional<std::size_t> value) {
  if (!value) return {};
  const Ring& ring = rings[*value];
  return *value == 0 ? Operand{ring.slot(0), ring.stride(), 0} : Operand{ring.slot(0), 0, ring.stride()};
}

}  // namespace

Segment::Segment(const Plan& plan, std::span<const Plan::Operation> operations,
                 const std::vector<Ring>& rings, Device& device)
    : device_(&device) {
  for (const Plan::Operation& operation : operations) {
    Stage& stage = stages_.emplace_back();
    const FrameFormat& input = plan.values[operation.input].format;
    stage.operation = &operation;
    stage.label = plan.label_of(operation);
    stage.input_bytes = input.bytes();
    stage.launch.input = operand_for(rings, operation.input);
    stage.launch.output = operand_for(rings, operation.output);
    stage.launch.result = operand_for(rings, operation.result);
    if (operation.binding.scratch_bytes > 0) {
      stage.scratch = device.allocate_ring(operation.binding.scratch_bytes, plan.lanes,
                                           operation.on_gpu ? Memory::gpu : Memory::host);
      stage.launch.scratch = {stage.scratch.slot(0), 0, stage.scratch.stride()};
    }
    if (operation.type == nullptr) continue;
    const StepGroup group = plan.group_of(operation);
    Problems problems;
    check_step(*group.front(), problems,
               [&] { stage.transform = operation.type->make(group, input, device); });
    problems.throw_if_any();
  }
}

std::string Segment::label() const {
  std::vector<std::string> labels;
  labels.reserve(stages_.size());
  for (const Stage& stage : stages_) labels.push_back(stage.label);
  return join(labels, ", ");
}

std::size_t Segment::largest_input() const {
  return std::ranges::max_element(stages_, {}, &Stage::input_bytes)->input_bytes;
}

const Segment::Stage* Segment::doorbell_obstacle() const {
  const auto found = std::ranges::find_if(
      stages_, [](const Stage& stage) { return !stage.operation->binding.obeys_doorbell; });
  return found == stages_.end() ? nullptr : &*found;
}

void Segment::enqueue(Stream& stream, const Descriptor& frame) {
  void* native = stream.native();
  for (Stage& stage : stages_) {
    Launch launch = stage.launch;
    launch.frame = frame;
    launch.stream = native;
    if (!stage.transform) {
      stream.copy(launch.output.at<std::byte>(frame.place), launch.input.at<std::byte>(frame.place),
                  stage.input_bytes);
    } else if (native != nullptr) {
      stage.transform->launch(launch);
    } else {
      const TraceRange trace(stage.label, frame.id);
      const TimePoint start = Clock::now();
      stage.transform->launch(launch);
      stage.busy += Clock::now() - start;
    }
  }
}

void Segment::enqueue_ahead(Stream& stream, const Descriptor* doorbell) {
  for (const Stage& stage : stages_) {
    Launch launch = stage.launch;
    launch.doorbell = doorbell;
    launch.stream = stream.native();
    stage.transform->launch(launch);
  }
}

void Segment::warm_up() {
  const auto stream = device_->make_stream();
  for (const Stage& stage : stages_) {
    if (!stage.operation->binding.obeys_doorbell) continue;
    Launch skip = stage.launch;
    skip.stream = stream->native();
    stage.transform->launch(skip);
  }
  stream->synchronize();
}

}  // namespace framewire
