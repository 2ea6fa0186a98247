// Stream2: each message is one CBOR map.
#include <fmt/core.h>

#include <array>
#include <cmath>

#include "framewire/error.h"
#include "stages/detectors/dectris/cbor_value.h"
#include "stages/detectors/dectris/message.h"
#include "stages/formats/iso_time.h"

namespace framewire::dectris {
namespace {

constexpr std::uint64_t kRowMajorArrayTag = 40;
constexpr std::uint64_t kCompressedTag = 56500;

/// RFC 8746's, for little-endian elements.
DType dtype_of_tag(std::uint64_t tag) {
  switch (tag) {
    case 64:
    case 68:
      return DType::u8;
    case 69:
      return DType::u16;
    case 70:
      return DType::u32;
    case 85:
      return DType::f32;
    default:
      throw InputError(
          fmt::format("its pixels have the tag {}, and are no uint8, uint16, uint32 or float32", tag));
  }
}

std::optional<double> finite_number(CborValue value) {
  const auto number = value.number();
  return number && std::isfinite(*number) ? number : std::nullopt;
}

std::string text_of(CborValue value) { return plain_text(value.text().value_or("")); }

std::optional<double> seconds_of(CborValue rational) {
  std::array<CborValue, 2> parts;
  if (!rational.unpack(parts)) return std::nullopt;
  const auto ticks = parts[0].whole_number();
  const std::uint64_t per_second = parts[1].whole_number().value_or(0);
  if (!ticks || per_second == 0) return std::nullopt;
  return static_cast<double>(*ticks) / static_cast<double>(per_second);
}

/// Returns the item that has the bytes.
CborValue read_packing(CborValue content, Pixels& pixels) {
  if (content.tag() != kCompressedTag) return content;
  std::array<CborValue, 3> parts;
  if (!content.untagged().unpack(parts)) throw InputError("its compressed pixels are malformed");
  const std::string algorithm = text_of(parts[0]);
  if (algorithm != "bslz4" && algorithm != "lz4")
    throw InputError(fmt::format("its compression is '{}'; set the detector's to bslz4 or lz4", algorithm));
  pixels.packing = algorithm == "lz4" ? Pixels::Packing::lz4 : Pixels::Packing::bslz4;
  pixels.element_bytes = parts[1].whole_number().value_or(0);
  return parts[2];
}

Pixels read_array(std::string_view channel, CborValue value) {
  std::array<CborValue, 2> parts;
  std::array<CborValue, 2> shape;
  if (value.tag() != kRowMajorArrayTag || !value.untagged().unpack(parts) || !parts[0].unpack(shape))
    throw InputError("its pixels are no array of rows and columns");
  Pixels pixels{plain_text(channel), shape[0].whole_number().value_or(0), shape[1].whole_number().value_or(0),
                dtype_of_tag(parts[1].tag().value_or(0))};
  pixels.bytes = read_packing(parts[1].untagged(), pixels).byte_string().value_or(pixels.bytes);
  pixels.check_size();
  return pixels;
}

std::vector<Pixels> read_channels(CborValue map) {
  std::vector<Pixels> channels;
  map.for_each_entry([&](std::string_view name, CborValue array) {
    if (channels.size() == kMostListed) throw InputError("it has too many channels");
    channels.push_back(read_array(name, array));
  });
  return channels;
}

void read_image_entry(std::string_view key, CborValue value, Image& image) {
  if (key == "image_id") image.id = value.whole_number();
  if (key == "data") image.channels = read_channels(value);
  if (key == "series_date") image.epoch_ns = parse_iso_time(text_of(value.untagged()));
  if (key == "start_time") image.start_s = seconds_of(value);
  if (key == "real_time") image.exposure_s = seconds_of(value);
}

void read_goniometer(CborValue goniometer, Setup& setup) {
  goniometer.for_each_entry([&](std::string_view name, CborValue settings) {
    if (setup.axes.size() == kMostListed || !settings.is_map()) return;
    Setup::Axis& axis = setup.axes[plain_text(name)];
    settings.for_each_entry([&](std::string_view key, CborValue value) {
      if (key == "start") axis.start = finite_number(value).value_or(0);
      if (key == "increment") axis.increment = finite_number(value).value_or(0);
    });
  });
}

/// An appendix is any JSON that a user has set, and so often a text that holds more JSON.
void read_user_data(CborValue data, TextMap& labels) {
  if (const auto text = data.text()) add_json_labels(*text, labels);
  data.for_each_entry([&](std::string_view key, CborValue value) {
    if (const auto text = value.text()) return add_label(key, *text, labels);
    if (const auto whole = value.whole_number()) return add_label(key, std::to_string(*whole), labels);
    if (const auto number = value.number()) add_label(key, fmt::format("{}", *number), labels);
  });
}

void read_start_scalar(std::string_view key, CborValue value, Setup& setup) {
  static const std::map<std::string_view, std::optional<double> Setup::*> numbers{
      {"beam_center_x", &Setup::beam_column},
      {"beam_center_y", &Setup::beam_row},
      {"count_time", &Setup::count_time},
      {"detector_distance", &Setup::distance},
      {"frame_time", &Setup::frame_time},
      {"incident_energy", &Setup::energy_ev},
      {"incident_wavelength", &Setup::wavelength_angstrom},
      {"pixel_size_x", &Setup::pixel_width},
      {"pixel_size_y", &Setup::pixel_height},
      {"saturation_value", &Setup::saturation},
      {"sensor_thickness", &Setup::sensor_thickness}};
  if (const auto known = numbers.find(key); known != numbers.end())
    setup.*known->second = finite_number(value);
  if (key == "number_of_images") setup.images = value.whole_number();
  if (key == "image_size_x") setup.columns = value.whole_number();
  if (key == "image_size_y") setup.rows = value.whole_number();
  if (key == "image_dtype") setup.dtype = dtype_named(text_of(value));
  if (key == "detector_description") setup.description = text_of(value);
  if (key == "detector_serial_number") setup.serial_number = text_of(value);
  if (key == "sensor_material") setup.sensor_material = text_of(value);
}

void read_masks(CborValue masks, Setup& setup) try {
  setup.masks = read_channels(masks);
} catch (const InputError& error) {
  setup.mask_fault = error.what();
}

void read_start_entry(std::string_view key, CborValue value, Setup& setup) {
  read_start_scalar(key, value, setup);
  if (key == "goniometer") read_goniometer(value, setup);
  if (key == "user_data") read_user_data(value, setup.labels);
  if (key == "pixel_mask") read_masks(value, setup);
  if (std::array<CborValue, 3> xyz; key == "detector_translation" && !setup.distance && value.unpack(xyz))
    setup.distance = finite_number(xyz[2]);
  if (key == "channels") {
    value.for_each_item([&](CborValue name) {
      if (setup.channels.size() < kMostListed) setup.channels.push_back(text_of(name));
    });
  }
  if (key != "threshold_energy") return;
  value.for_each_entry([&](std::string_view channel, CborValue energy) {
    if (const auto ev = finite_number(energy); ev && setup.thresholds_ev.size() < kMostListed)
      setup.thresholds_ev[plain_text(channel)] = *ev;
  });
}

Message::Kind kind_of_type(std::string_view type) {
  if (type == "image") return Message::Kind::image;
  if (type == "start") return Message::Kind::start;
  return type == "end" ? Message::Kind::end : Message::Kind::unknown;
}

void read_map(CborValue map, Message& message) {
  std::string unique;
  // One pass, so that what stands before a fault is known. `type` need not be first: encoders may sort keys.
  map.for_each_entry([&](std::string_view key, CborValue value) {
    if (key == "type") message.kind = kind_of_type(value.text().value_or(""));
    if (key == "series_unique_id") unique = text_of(value);
    if (key == "series_id" && value.whole_number()) message.series = SeriesName{*value.whole_number()};
    if (message.series && message.series->unique.empty()) message.series->unique = unique;
    read_image_entry(key, value, message.image);
  });
  if (message.kind != Message::Kind::start) return;
  message.setup = std::make_unique<Setup>();
  map.for_each_entry(
      [&](std::string_view key, CborValue value) { read_start_entry(key, value, *message.setup); });
}

void read_message(std::span<const std::byte> bytes, Message& message) {
  if (!bytes.empty() && bytes.front() == std::byte{'{'})
    throw InputError("it is JSON, as in Stream v1; set 'protocol: stream1', or the stream's format to cbor");
  read_map(CborValue(bytes).untagged(), message);
  if (message.kind == Message::Kind::unknown) throw InputError("it is no start, image or end of Stream2");
  if (!message.series) throw InputError("it has no series_id");
  if (message.kind != Message::Kind::image) return;
  if (message.image.id.value_or(kImageIdLimit) >= kImageIdLimit)
    throw InputError("it has no possible image_id");
  if (message.image.channels.empty()) throw InputError("it has no data");
}

class Stream2Parser final : public Parser {
 public:
  /// A detector sends one part at a time, and a simulator may send several messages as one.
  void take(const MessagePart& part, std::deque<Message>& messages) override {
    Message& message = messages.emplace_back();
    try {
      read_message(part.bytes, message);
      message.memory = part.memory;
    } catch (const InputError& error) {
      message.fault = error.what();
    }
  }
};

}  // namespace

std::unique_ptr<Parser> make_stream2_parser() { return std::make_unique<Stream2Parser>(); }

}  // namespace framewire::dectris
