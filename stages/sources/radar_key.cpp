#include "stages/sources/radar_key.h"

#include "framewire/keys.h"
#include "pipeline/engine/step/problems.h"
#include "stages/attribute_names.h"
#include "stages/radar/new_facts.h"
#include "stages/radar/plausible_facts.h"

namespace framewire {
namespace {

std::vector<Key> radar_facts() {
  return {{kSampleRateAttribute, kinds::number(1e-6, 1e15), ""},
          {kCarrierAttribute, kinds::number(1, 1e18), ""},
          {kPulseIntervalAttribute, kinds::number(1e-12, 1e6), ""},
          {kSlopeAttribute, kinds::number(1, 1e24), ""},
          {kRangeOffsetAttribute, kinds::number(), ""}};
}

TextMap attributes_of(const Options& radar) {
  TextMap attributes;
  for (const Key& key : radar_facts()) {
    if (const auto value = radar.find<double>(key.name)) set_number(attributes, key.name, *value);
  }
  return attributes;
}

}  // namespace

Key radar_key() {
  const KeyKind facts = kinds::map_of(
      "{sample_rate_hz, carrier_hz, pulse_interval_s, slope_hz_per_s, range_offset_m}", radar_facts());
  const auto parse = [facts](const Node& node) {
    std::any value = facts.parse(node);
    radar::check_facts(attributes_of(std::any_cast<const Options&>(value)));
    return value;
  };
  return {"radar",
          {facts.description, parse},
          "Gives the radar steps their units, and travels with the stream. Each is optional."};
}

TextMap radar_attributes(const Options& source) {
  return attributes_of(source.find<Options>("radar").value_or(Options{}));
}

void follow_radar_key(TextMap& attributes, const TextMap& earlier) {
  blaming_key("radar", [&] { radar::follow_facts(attributes, earlier); });
}

}  // namespace framewire
