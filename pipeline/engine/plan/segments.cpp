#include <set>

#include "pipeline/engine/plan/planner.h"
#include "pipeline/engine/plan/roles.h"

namespace framewire {
namespace {

using Segments = std::set<std::size_t>;

class Segmenter {
 public:
  explicit Segmenter(Plan& plan) : plan_(plan) {}

  void add_all() {
    for (const Plan::Operation& operation : plan_.operations) add(operation);
    for (Plan::Tap& tap : plan_.taps) {
      Segments needed = makers_of_fields(tap.fields);
      add_maker_of(tap.value, needed);
      add_what_frames_pass(tap.step, tap.behind, needed);
      tap.after = nearest_of(needed);
    }
  }

 private:
  using Operation = Plan::Operation;

  /// Adds the segment of the last operation so far that `is_it`, if there is one.
  void add_last(Segments& segments, const std::function<bool(const Operation&)>& is_it) const {
    for (std::size_t index = segment_of_.size(); index-- > 0;) {
      if (!is_it(plan_.operations[index])) continue;
      segments.insert(segment_of_[index]);
      return;
    }
  }

  static bool is_of(const Operation& operation, std::size_t step) {
    return !operation.is_implied() && std::ranges::count(operation.steps, step) > 0;
  }

  void add_maker_of(std::size_t value, Segments& segments) const {
    add_last(segments, [&](const Operation& operation) { return operation.writes(value); });
  }

  Segments makers_of_fields(const std::vector<std::size_t>& places) const {
    Segments makers;
    for (const std::size_t place : places)
      add_last(makers, [&](const Operation& operation) {
        return is_of(operation, plan_.numbers.places[place].step);
      });
    return makers;
  }

  void add_gate(std::optional<std::size_t> behind, Segments& segments) const {
    if (behind) add_last(segments, [&](const Operation& operation) { return operation.gate == behind; });
  }

  /// A frame goes on when the transform before has looked at it, though that has made nothing that is read.
  void add_what_frames_pass(std::size_t step, std::optional<std::size_t> behind, Segments& segments) const {
    add_gate(behind, segments);
    const std::vector<StepConfig>& steps = plan_.config->steps;
    std::size_t before = steps[step].from;
    while (before != 0 && !is_transform(steps[before])) before = steps[before].from;
    add_last(segments, [&](const Operation& operation) {
      return operation.kind == Operation::Kind::transform && is_of(operation, before);
    });
  }

  Segments needed_by(const Operation& operation) const {
    const std::size_t step = operation.steps.front();
    Segments needed;
    // A sum takes its fields as a frame enters.
    if (!operation.is_implied() && (plan_.is_stamped(operation) || operation.binding.gathers > 0))
      needed = makers_of_fields(plan_.numbers.steps[step].input);
    if (operation.input) add_maker_of(*operation.input, needed);
    for (const std::size_t value : operation.second_inputs) add_maker_of(value, needed);
    operation.is_implied() ? add_gate(operation.behind, needed)
                           : add_what_frames_pass(step, operation.behind, needed);
    return needed;
  }

  /// Without those that another of them waits for.
  std::vector<std::size_t> nearest_of(const Segments& needed) const {
    std::vector<std::size_t> nearest;
    std::ranges::copy_if(needed, std::back_inserter(nearest), [&](std::size_t one) {
      return std::ranges::none_of(needed, [&](std::size_t other) { return ancestors_[other].contains(one); });
    });
    return nearest;
  }

  static bool can_share(const Operation& operation) {
    return operation.place == Operation::Place::gpu && !operation.gate && !operation.binding.ordered;
  }

  /// Whether the host learns only at the segment's end how long the operation's input is.
  bool tells_length_for(const Plan::Segment& segment, const Operation& operation) const {
    return std::ranges::any_of(segment.operations, [&](std::size_t index) {
      const Operation& earlier = plan_.operations[index];
      return earlier.kind == Operation::Kind::encode && earlier.output == operation.input;
    });
  }

  /// One whose work it can follow on the GPU, without waiting for anything that it need not.
  std::optional<std::size_t> segment_to_join(const Operation& operation, const Segments& needed) const {
    if (!can_share(operation)) return std::nullopt;
    const std::vector<std::size_t> nearest = nearest_of(needed);
    for (std::size_t index = plan_.segments.size(); index-- > 0;) {
      const Plan::Segment& segment = plan_.segments[index];
      const Operation& first = plan_.operations[segment.operations.front()];
      if (can_share(first) && !tells_length_for(segment, operation) && first.behind == operation.behind &&
          (nearest == std::vector{index} || nearest == segment.after))
        return index;
    }
    return std::nullopt;
  }

  void add(const Operation& operation) {
    const Segments needed = needed_by(operation);
    const std::size_t segment = segment_to_join(operation, needed).value_or(plan_.segments.size());
    if (segment == plan_.segments.size()) {
      plan_.segments.push_back({{}, nearest_of(needed)});
      Segments all = needed;
      for (const std::size_t one : needed) all.insert(ancestors_[one].begin(), ancestors_[one].end());
      ancestors_.push_back(std::move(all));
    }
    plan_.segments[segment].operations.push_back(segment_of_.size());
    segment_of_.push_back(segment);
  }

  Plan& plan_;
  /// By operation, of those so far.
  std::vector<std::size_t> segment_of_;
  /// By segment: all that it waits for, however indirectly.
  std::vector<Segments> ancestors_;
};

}  // namespace

void add_segments(Plan& plan) { Segmenter(plan).add_all(); }

}  // namespace framewire
