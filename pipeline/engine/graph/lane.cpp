#include "pipeline/engine/graph/lane.h"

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
  std::copy_n(frame.fields.begin(), std::min(frame.fields.size(), plan->config->source().fields.size()),
              numbers.begin());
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
