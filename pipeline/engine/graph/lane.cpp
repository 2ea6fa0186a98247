#include "pipeline/engine/graph/lane.h"

#include <cmath>

namespace framewire {

Lane::Lane(const Plan& of_plan)
    : plan(&of_plan),
      numbers(plan->numbers.places.size()),
      operation_stamps(plan->operations.size()),
      tap_stamps(plan->taps.size()) {
  for (const Plan::Value& value : plan->values)
    lengths.push_back(static_cast<std::uint32_t>(value.format.bytes()));
}

void Lane::begin(const FrameStamp& frame) {
  id = frame.id;
  time_ns = frame.time_ns;
  // A figure that its step does not set must not be an earlier frame's.
  std::fill(std::ranges::copy(frame.fields, numbers.begin()).out, numbers.end(), Number(NAN));
  if (!plan->values.front().format.is_plain_array()) lengths.front() = frame.bytes;
  std::fill_n(passes.begin(), plan->gates.size(), false);
}

void Lane::fill(FrameStamp& stamp, const std::vector<std::size_t>& places,
                std::optional<std::size_t> value) const {
  stamp.id = id;
  stamp.time_ns = time_ns;
  stamp.bytes = value ? lengths[*value] : 0;
  stamp.fields.clear();
  for (const std::size_t place : places)
    stamp.fields.push_back(numbers[place].as(plan->numbers.places[place].field.dtype));
}

}  // namespace framewire
