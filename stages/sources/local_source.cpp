#include "stages/sources/local_source.h"

#include <fmt/core.h>

#include "framewire/keys.h"
#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/random.h"
#include "stages/diffraction/experiment.h"
#include "stages/sources/geometry_key.h"
#include "stages/sources/invalid_key.h"
#include "stages/sources/radar_key.h"

namespace framewire {

KeyKind memory_kind(SourceType::Placement automatic) {
  using enum SourceType::Placement;
  return kinds::named<SourceType::Placement>({{"auto", automatic}, {"host", host}, {"gpu", gpu}});
}

std::vector<Key> LocalSourceType::with_shared_keys(std::vector<Key> own) {
  constexpr std::int64_t kHighestFirstId = std::int64_t{1} << 62;
  own.insert(
      own.end(),
      {{"rate", kinds::number(1e-6, 1e9), "Frames a second. By default, as fast as they are taken."},
       {"memory", memory_kind(Placement::host), "Where its ring is; auto is host.", "auto"},
       {"slots", kinds::or_auto(kinds::integer(1, kMaxSlots)), "How many frames its ring holds.", "auto"},
       {"stream_name", kinds::text(), "The stream's name, which travels with it.", "stream"},
       {"metadata", kinds::text_map(), "Labels that travel with the stream."},
       radar_key(),
       invalid_key(),
       geometry_key(),
       {"first_id", kinds::integer(0, kHighestFirstId), "The first frame's ID.", "0"}});
  return own;
}

SourceType::Placement LocalSourceType::placement(const StepConfig& config) const {
  return config.options.get<Placement>("memory");
}

TextMap LocalSourceType::given_attributes(const StepConfig& config) {
  TextMap attributes = radar_attributes(config.options);
  attributes.merge(invalid_attributes(config.options));
  return attributes;
}

TextMap LocalSourceType::attributes(const StepConfig& config) const {
  TextMap attributes = given_attributes(config);
  if (!config.options.given("geometry")) return attributes;
  // The format() of a source with a `shape` may itself ask for the attributes.
  const auto shape = config.options.find<Shape>("shape");
  follow_geometry_key(attributes, config.options,
                      shape ? FrameFormat{*shape} : format(config).value_or(FrameFormat()));
  return attributes;
}

void LocalSourceType::check(const StepConfig& config) const {
  check_stream_text(config, config.options.get<std::string>("stream_name"),
                    config.options.find<TextMap>("metadata").value_or(TextMap{}));
}

void LocalSourceType::check_stream_text(const StepConfig& config, const std::string& name,
                                        const TextMap& metadata) {
  constexpr std::size_t kBytesPerEntry = 4;
  std::size_t bytes = name.size();
  for (const auto& [key, value] : metadata) bytes += key.size() + value.size() + kBytesPerEntry;
  if (bytes > kMaxStreamTextBytes) {
    throw KeyError(config.options.given("metadata") ? "metadata" : "stream_name",
                   fmt::format("name and metadata take {} bytes, and the limit is {}; shorten them", bytes,
                               kMaxStreamTextBytes));
  }
}

std::uint32_t LocalSourceType::slots(const StepConfig& config, const RingRequest& request) const {
  const auto given = config.options.find<std::int64_t>("slots");
  return given ? static_cast<std::uint32_t>(*given)
               : request.within_limits(automatic_slots(config, request), config.name);
}

std::uint32_t LocalSourceType::automatic_slots(const StepConfig& /*config*/,
                                               const RingRequest& request) const {
  return std::max(request.usual_slots, request.held_slots);
}

StreamInfo LocalSourceType::stream_for(const StepConfig& config, FrameFormat format,
                                       std::optional<std::uint64_t> frames) const {
  StreamInfo stream;
  stream.identity = {random_identity(), random_identity()};
  stream.name = config.options.get<std::string>("stream_name");
  stream.metadata = config.options.find<TextMap>("metadata").value_or(TextMap{});
  stream.attributes = attributes(config);
  // Such a detector says what it knows only as its frames begin, when it is too late to refuse them.
  if (supply(config) == Supply::begins_again && !fields(config))
    stream.attributes[kLiveDetectorAttribute] = "1";
  stream.format = std::move(format);
  stream.first_id = static_cast<std::uint64_t>(config.options.get<std::int64_t>("first_id"));
  stream.expected_frames = frames;
  return stream;
}

}  // namespace framewire
