#include "tests/scheduling/graph.h"

#include <algorithm>
#include <array>
#include <map>

namespace framewire::scheduling {
namespace {

using Kind = StepSpec::Kind;

/// Whether `earlier` has something for each frame that `step` takes.
bool comes_with(const Graph& graph, const StepSpec& earlier, const StepSpec& step) {
  const auto [in_earlier, in_step] = std::ranges::mismatch(earlier.gates, step.gates);
  return in_earlier == earlier.gates.end() && std::none_of(in_step, step.gates.end(), [&](std::size_t gate) {
           return graph.steps[gate].kind == Kind::sum;
         });
}

/// A figure that an earlier step on the way has named goes on as a field, through sums too.
std::optional<std::size_t> figure_carried_to(const Graph& graph, const StepSpec& step) {
  for (std::size_t earlier = step.from.step; earlier != 0; earlier = graph.steps[earlier].from.step) {
    if (graph.steps[earlier].field > 0U) return graph.steps[earlier].field;
  }
  return std::nullopt;
}

StepSpec random_step(const Graph& graph, Dice& dice) {
  constexpr std::array kKinds{Kind::map,           Kind::map, Kind::measure, Kind::measure, Kind::veto,
                              Kind::veto_by_field, Kind::sum, Kind::sink,    Kind::sink,    Kind::sink};
  const auto any_input = [&](std::size_t step) {
    return StepSpec::Input{step, graph.steps[step].kind == Kind::measure && dice.one_in(2)};
  };
  const std::size_t count = graph.steps.size();
  StepSpec step{kKinds.at(dice.below(kKinds.size())),
                any_input(dice.one_in(2) ? count - 1 : dice.below(count))};
  step.gates = graph.steps[step.from.step].gates;
  step.on_gpu = dice.one_in(2);

  const std::size_t measured = dice.one_in(2) ? step.from.step : dice.below(count);
  if (graph.steps[measured].kind == Kind::measure && comes_with(graph, graph.steps[measured], step)) {
    step.field = measured;
  } else if (dice.one_in(2)) {
    step.field = figure_carried_to(graph, step);
  }
  if (!step.field && (step.kind == Kind::veto_by_field || dice.one_in(4))) step.field = 0;
  if (step.kind == Kind::sink) return step;

  const std::size_t other = dice.below(count);
  if (step.kind != Kind::veto_by_field && dice.one_in(2) && comes_with(graph, graph.steps[other], step))
    step.second = any_input(other);
  step.ordered = dice.one_in(4);
  step.reentrant = dice.one_in(2);
  step.together = 1 + dice.below(4);
  if ((step.kind == Kind::measure || step.kind == Kind::veto) && (step.on_gpu || dice.one_in(2)))
    step.result_bytes = dice.one_in(2) ? 8 : 8192;
  if (step.kind == Kind::sum) {
    step.gathers = 1 + dice.below(4);
    // Its flush has no frame that those could come from.
    step.second.reset();
    step.field.reset();
  }
  if (step.kind != Kind::map && step.kind != Kind::measure) step.gates.push_back(count);
  return step;
}

struct Made {
  std::uint64_t value = 0;
  std::vector<std::uint64_t> members{};
};

struct Outputs {
  std::map<std::uint64_t, Made> frames;
  std::map<std::uint64_t, Made> named;
};

std::map<std::uint64_t, Made> sums_of(const std::vector<Expected>& inputs, std::uint32_t gathers) {
  std::map<std::uint64_t, Made> sums;
  Made sum;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    sum.value = mix(sum.value, inputs[i].reading.value);
    sum.members.insert(sum.members.end(), inputs[i].members.begin(), inputs[i].members.end());
    if ((i + 1) % gathers == 0 || i + 1 == inputs.size()) sums[inputs[i].reading.id] = std::exchange(sum, {});
  }
  return sums;
}

std::uint64_t key_at(const std::vector<KeyChanged>& changes, std::size_t step, std::uint64_t id) {
  std::uint64_t key = 0;
  for (const KeyChanged& change : changes) {
    if (change.step == step && change.from_frame <= id) key = change.key;
  }
  return key;
}

const std::map<std::uint64_t, Made>& frames_of(const std::vector<Outputs>& outputs, StepSpec::Input input) {
  return input.named ? outputs[input.step].named : outputs[input.step].frames;
}

Reading reading_of(const std::vector<Outputs>& outputs, const StepSpec& step, std::uint64_t id) {
  Reading reading{id};
  if (step.kind != Kind::veto_by_field) reading.value = frames_of(outputs, step.from).at(id).value;
  if (step.second) reading.second = frames_of(outputs, *step.second).at(id).value;
  if (step.field)
    reading.field = *step.field == 0 ? field_of(id) : figure_of(outputs[*step.field].named.at(id).value);
  return reading;
}

}  // namespace

Graph::Graph(Dice& dice) : steps(1), has_gpu(!dice.one_in(3)) {
  steps.front().on_gpu = has_gpu && dice.one_in(2);
  for (std::size_t count = dice.below(11); count > 0; --count) steps.push_back(random_step(*this, dice));
  steps.back().holds = steps.back().kind == Kind::sink && dice.one_in(3);
  const std::uint32_t fewest = steps.back().holds ? 2 : 1;
  // Few run out, and many leave room for batches.
  const std::uint32_t more = dice.one_in(3) ? 10 : 0;
  slots = fewest + more + dice.below(6);
  lanes = fewest + more + dice.below(6);
}

bool Graph::is_behind_a_sum(std::size_t step) const {
  return std::ranges::any_of(steps[step].gates,
                             [&](std::size_t gate) { return steps[gate].kind == Kind::sum; });
}

std::vector<std::vector<Expected>> expected_of(const Graph& graph, const std::vector<std::uint64_t>& ids,
                                               const std::vector<KeyChanged>& changes) {
  std::vector<std::vector<Expected>> expected(graph.steps.size());
  std::vector<Outputs> outputs(graph.steps.size());
  for (const std::uint64_t id : ids) outputs.front().frames[id] = {pixel_of(id), {id}};
  for (std::size_t index = 1; index < graph.steps.size(); ++index) {
    const StepSpec& step = graph.steps[index];
    for (const auto& [id, frame] : frames_of(outputs, step.from)) {
      const Reading reading = reading_of(outputs, step, id);
      expected[index].push_back({reading, frame.members});
      const Made made{reading.result(key_at(changes, index, id)), frame.members};
      if (step.kind == Kind::measure) outputs[index].named[id] = made;
      if ((step.kind != Kind::veto && step.kind != Kind::veto_by_field) || !is_vetoed(made.value))
        outputs[index].frames[id] = step.kind == Kind::map ? made : frame;
    }
    if (step.kind == Kind::sum) outputs[index].frames = sums_of(expected[index], step.gathers);
  }
  return expected;
}

}  // namespace framewire::scheduling
