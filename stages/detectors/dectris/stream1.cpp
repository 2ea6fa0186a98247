// Stream v1: each message is several parts, of JSON and of the arrays that it announces.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "framewire/error.h"
#include "stages/detectors/dectris/json_part.h"
#include "stages/detectors/dectris/message.h"

namespace framewire::dectris {
namespace {

using Json = nlohmann::json;

/// Null if there is none.
const Json& member(const Json& object, const std::string& key) {
  static const Json none;
  const auto found = object.find(key);
  return found == object.end() ? none : *found;
}

std::optional<double> real_in(const Json& value) {
  return value.is_number() ? std::optional(value.get<double>()) : std::nullopt;
}

std::optional<std::uint64_t> whole_in(const Json& value) {
  if (value.is_number_unsigned()) return value.get<std::uint64_t>();
  const double real = real_in(value).value_or(-1);
  if (real < 0 || real > 0x1p53 || real != std::floor(real)) return std::nullopt;
  return static_cast<std::uint64_t>(real);
}

std::string string_in(const Json& value) {
  return value.is_string() ? plain_text(value.get_ref<const std::string&>()) : "";
}

void read_placement(const Json& settings, Setup& setup) {
  setup.beam_row = real_in(member(settings, "beam_center_y"));
  setup.beam_column = real_in(member(settings, "beam_center_x"));
  setup.distance = real_in(member(settings, "detector_distance"));
  setup.pixel_height = real_in(member(settings, "y_pixel_size"));
  setup.pixel_width = real_in(member(settings, "x_pixel_size"));
  const Json& orientation = member(settings, "detector_orientation");
  setup.is_turned =
      orientation.is_array() && orientation.size() == 6 &&
      !std::ranges::equal(orientation, std::array{-1, 0, 0, 0, -1, 0}, [](const Json& given, int usual) {
        return std::abs(real_in(given).value_or(usual) - usual) < 1e-6;
      });
  for (const std::string axis : {"chi", "kappa", "omega", "phi", "two_theta"}) {
    const auto start = real_in(member(settings, axis + "_start"));
    const auto increment = real_in(member(settings, axis + "_increment"));
    if (start || increment) setup.axes[axis] = {start.value_or(0), increment.value_or(0)};
  }
}

void read_settings(const Json& settings, Setup& setup) {
  if (const auto images = whole_in(member(settings, "nimages")))
    setup.images = element_count({*images, whole_in(member(settings, "ntrigger")).value_or(1)});
  setup.rows = whole_in(member(settings, "y_pixels_in_detector"));
  setup.columns = whole_in(member(settings, "x_pixels_in_detector"));
  setup.dtype = dtype_named(fmt::format("uint{}", whole_in(member(settings, "bit_depth_image")).value_or(0)));
  setup.wavelength_angstrom = real_in(member(settings, "wavelength"));
  setup.energy_ev = real_in(member(settings, "photon_energy"));
  setup.count_time = real_in(member(settings, "count_time"));
  setup.frame_time = real_in(member(settings, "frame_time"));
  setup.sensor_thickness = real_in(member(settings, "sensor_thickness"));
  setup.description = string_in(member(settings, "description"));
  setup.serial_number = string_in(member(settings, "detector_number"));
  setup.sensor_material = string_in(member(settings, "sensor_material"));
  if (const auto threshold = real_in(member(settings, "threshold_energy")))
    setup.thresholds_ev[""] = *threshold;
  read_placement(settings, setup);
}

void read_encoding(const std::string& encoding, Pixels& pixels) {
  if (encoding == "<") return;
  pixels.packing = encoding == "lz4<" ? Pixels::Packing::lz4 : Pixels::Packing::bslz4;
  for (const unsigned bytes : {1U, 2U, 4U}) {
    if (encoding == fmt::format("bs{}-lz4<", 8 * bytes)) pixels.element_bytes = bytes;
  }
  if (pixels.packing == Pixels::Packing::bslz4 && pixels.element_bytes == 0)
    throw InputError(
        fmt::format("its encoding is '{}'; set the detector's compression to bslz4 or lz4", encoding));
}

Pixels announced_array(const Json& facts, std::span<const std::byte> bytes) {
  const Json& shape = member(facts, "shape");
  if (!shape.is_array() || (shape.size() != 2 && (shape.size() != 3 || whole_in(shape[2]) != 1U)))
    throw InputError("its shape is not columns and rows");
  const std::string type = string_in(member(facts, "type"));
  const auto dtype = dtype_named(type);
  if (!dtype)
    throw InputError(fmt::format("its pixels are '{}', and no uint8, uint16, uint32 or float32", type));
  Pixels pixels{"", whole_in(shape[1]).value_or(0), whole_in(shape[0]).value_or(0), *dtype};
  pixels.bytes = bytes;
  if (facts.contains("encoding")) read_encoding(string_in(member(facts, "encoding")), pixels);
  pixels.check_size();
  return pixels;
}

void read_times(const Json& times, Image& image) {
  // A sender with no clock leaves zeros.
  if (real_in(member(times, "stop_time")) == 0.0) return;
  if (const auto start = real_in(member(times, "start_time"))) image.start_s = *start / 1e9;
  if (const auto exposure = real_in(member(times, "real_time"))) image.exposure_s = *exposure / 1e9;
}

Message::Kind kind_of_htype(std::string_view htype) {
  if (htype.starts_with("dimage-1.")) return Message::Kind::image;
  if (htype.starts_with("dheader-1.")) return Message::Kind::start;
  return htype.starts_with("dseries_end-1.") ? Message::Kind::end : Message::Kind::unknown;
}

/// It goes by each part's `htype`, and not by its place, since a simulator may send several messages as one.
class Stream1Parser final : public Parser {
 public:
  void take(const MessagePart& part, std::deque<Message>& messages) override {
    try {
      announced_.is_null() ? take_json(part, messages) : take_array(std::exchange(announced_, {}), part);
    } catch (const InputError& error) {
      if (!message_) message_.emplace();
      if (message_->fault.empty()) message_->fault = error.what();
    }
    if (part.is_last) finish(messages);
  }

 private:
  void take_json(const MessagePart& part, std::deque<Message>& messages) {
    const std::string_view text(reinterpret_cast<const char*>(part.bytes.data()), part.bytes.size());
    Json json = json_object_in(text);
    const std::string htype = string_in(member(json, "htype"));
    if (const Message::Kind kind = kind_of_htype(htype); kind != Message::Kind::unknown) {
      finish(messages);
      return begin(kind, json);
    }
    if (!message_) {
      throw InputError(
          text.starts_with("\xd9\xd9\xf7")
              ? "it is CBOR, as in Stream2; set 'protocol: stream2', or the stream's format to legacy"
              : "it is no header, image or end of Stream v1");
    }
    if (std::exchange(awaits_settings_, false) && htype.empty()) {
      if (json.is_null()) throw InputError("its settings are no JSON object");
      read_settings(json, *message_->setup);
    } else if (htype.starts_with("dconfig-1.")) {
      read_times(json, message_->image);
    } else if (!htype.empty() && (json.contains("shape") || htype.starts_with("dimage_d-1."))) {
      announced_ = std::move(json);
    } else if (message_->setup) {
      add_json_labels(text, message_->setup->labels);
    }
  }

  void begin(Message::Kind kind, const Json& head) {
    message_.emplace().kind = kind;
    if (const auto series = whole_in(member(head, "series"))) message_->series = SeriesName{*series};
    message_->image.id = whole_in(member(head, "frame"));
    if (!message_->series) throw InputError("it has no series");
    if (kind == Message::Kind::image && message_->image.id.value_or(kImageIdLimit) >= kImageIdLimit)
      throw InputError("it has no possible frame number");
    if (kind != Message::Kind::start) return;
    message_->setup = std::make_unique<Setup>();
    awaits_settings_ = string_in(member(head, "header_detail")) != "none";
  }

  void take_array(const Json& facts, const MessagePart& part) {
    const std::string htype = string_in(member(facts, "htype"));
    if (message_->kind == Message::Kind::image && htype.starts_with("dimage_d-1.")) {
      message_->image.channels = {announced_array(facts, part.bytes)};
      message_->memory = part.memory;
    }
    if (!message_->setup || !htype.starts_with("dpixelmask-1.")) return;
    try {
      message_->setup->masks = {announced_array(facts, part.bytes)};
      message_->memory = part.memory;
    } catch (const InputError& error) {
      message_->setup->mask_fault = error.what();
    }
  }

  void finish(std::deque<Message>& messages) {
    if (!message_) return;
    const bool lacks_pixels = message_->kind == Message::Kind::image && message_->image.channels.empty();
    if (message_->fault.empty() && (lacks_pixels || awaits_settings_)) message_->fault = "it is cut short";
    announced_ = {};
    awaits_settings_ = false;
    messages.push_back(std::move(*message_));
    message_.reset();
  }

  /// The one whose parts are coming.
  std::optional<Message> message_;
  bool awaits_settings_ = false;
  /// What the last part said of the next, if that is an array.
  Json announced_;
};

}  // namespace

std::unique_ptr<Parser> make_stream1_parser() { return std::make_unique<Stream1Parser>(); }

}  // namespace framewire::dectris
