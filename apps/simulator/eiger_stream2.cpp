// DECTRIS's Stream2: each message is one CBOR map.
#include <cbor.h>
#include <nlohmann/json.hpp>

#include <array>

#include "apps/simulator/eiger.h"
#include "stages/formats/iso_time.h"

namespace framewire::simulator {
namespace {

/// Appends items. nlohmann's encoder does the plain ones, and libcbor the tags, which that lacks.
class CborWriter {
 public:
  static constexpr std::uint64_t kDateTime = 0;
  static constexpr std::uint64_t kRowMajorArray = 40;
  static constexpr std::uint64_t kCompressed = 56500;
  static constexpr std::uint64_t kSelfDescribed = 55799;

  CborWriter& tag(std::uint64_t number) { return head(::cbor_encode_tag, number); }
  CborWriter& map(std::size_t entries) { return head(::cbor_encode_map_start, entries); }
  CborWriter& list(std::size_t items) { return head(::cbor_encode_array_start, items); }
  CborWriter& value(const nlohmann::ordered_json& plain) {
    return append(std::as_bytes(std::span<const std::uint8_t>(nlohmann::ordered_json::to_cbor(plain))));
  }
  CborWriter& bytes(std::span<const std::byte> all) {
    return head(::cbor_encode_bytestring_start, all.size()).append(all);
  }
  /// Before the bytes of little-endian values.
  CborWriter& typed(DType dtype) {
    constexpr std::uint64_t kU8 = 64;
    constexpr std::uint64_t kU16 = 69;
    constexpr std::uint64_t kU32 = 70;
    constexpr std::uint64_t kF32 = 85;
    if (dtype == DType::u8) return tag(kU8);
    if (dtype == DType::u16) return tag(kU16);
    return tag(dtype == DType::u32 ? kU32 : kF32);
  }
  CborWriter& array(const Shape& shape, DType dtype) {
    return tag(kRowMajorArray).list(2).value(shape).typed(dtype);
  }

  Message take() {
    Message message;
    message.push_back(std::move(bytes_));
    return message;
  }

 private:
  template <class Encode>
  CborWriter& head(Encode encode, std::uint64_t argument) {
    std::array<unsigned char, 1 + sizeof argument> room{};
    return append(std::as_bytes(std::span(room).first(encode(argument, room.data(), room.size()))));
  }
  CborWriter& append(std::span<const std::byte> more) {
    bytes_.insert(bytes_.end(), more.begin(), more.end());
    return *this;
  }

  Bytes bytes_;
};

/// A message with its `plain` entries, which so many `more` are to follow.
CborWriter begin_message(const char* type, const Series& series, const nlohmann::ordered_json& plain,
                         std::size_t more) {
  nlohmann::ordered_json all{
      {"type", type}, {"series_id", series.id}, {"series_unique_id", series.unique_id}};
  all.update(plain);
  CborWriter writer;
  writer.tag(CborWriter::kSelfDescribed).map(all.size() + more);
  for (const auto& [key, value] : all.items()) writer.value(key).value(value);
  return writer;
}

std::string channel_name(std::uint32_t threshold) { return "threshold_" + std::to_string(threshold + 1); }

nlohmann::ordered_json stream2_settings(const Eiger& eiger) {
  const Geometry::Upright place = eiger.place();
  nlohmann::ordered_json settings{
      {"beam_center_x", place.beam_column},
      {"beam_center_y", place.beam_row},
      {"count_time", static_cast<double>(eiger.count_time_ns()) / 1e9},
      {"countrate_correction_enabled", false},
      {"detector_description", Eiger::kDescription},
      {"detector_serial_number", Eiger::kSerialNumber},
      {"detector_translation",
       {place.beam_column * place.pixel_width_m, place.beam_row * place.pixel_height_m, -place.distance_m}},
      {"flatfield_enabled", true},
      {"frame_time", static_cast<double>(eiger.frame_time_ns()) / 1e9},
      {"goniometer", {{"omega", {{"increment", eiger.settings().increment_deg}, {"start", 0.0}}}}},
      {"image_dtype", eiger.type_name()},
      {"image_size_x", eiger.format().columns()},
      {"image_size_y", eiger.format().rows()},
      {"incident_energy", eiger.energy_ev()},
      {"incident_wavelength", eiger.scene().settings().wavelength_angstrom},
      {"number_of_images", eiger.settings().images},
      {"pixel_mask_enabled", true},
      {"pixel_size_x", place.pixel_width_m},
      {"pixel_size_y", place.pixel_height_m},
      {"saturation_value", eiger.saturation_value()},
      {"sensor_material", Eiger::kSensorMaterial},
      {"sensor_thickness", Eiger::kSensorThicknessM},
      {"virtual_pixel_interpolation_enabled", true}};
  for (std::uint32_t threshold = 0; threshold < eiger.settings().thresholds; ++threshold) {
    settings["channels"].push_back(channel_name(threshold));
    settings["threshold_energy"][channel_name(threshold)] = eiger.threshold_ev(threshold);
  }
  return settings;
}

Message stream2_start(const Eiger& eiger, const Series& series) {
  CborWriter writer = begin_message("start", series, stream2_settings(eiger), 3);
  writer.value("arm_date").tag(CborWriter::kDateTime).value(iso_time(series.armed_ns));
  const auto add_for_each_channel = [&]<class T>(const char* key, const std::vector<T>& values) {
    writer.value(key).map(eiger.settings().thresholds);
    for (std::uint32_t threshold = 0; threshold < eiger.settings().thresholds; ++threshold) {
      writer.value(channel_name(threshold)).array(eiger.format().shape, dtype_of<T>());
      writer.bytes(std::as_bytes(std::span(values)));
    }
  };
  add_for_each_channel("flatfield", std::vector<float>(eiger.format().elements(), 1));
  add_for_each_channel("pixel_mask", eiger.pixel_mask());
  return writer.take();
}

Message stream2_image(const Eiger& eiger, const Series& series, std::uint64_t image) {
  constexpr std::uint64_t kTicksPerSecond = 1'000'000'000;
  const std::uint64_t start = image * eiger.frame_time_ns();
  CborWriter writer = begin_message("image", series,
                                    {{"image_id", image},
                                     {"real_time", {eiger.count_time_ns(), kTicksPerSecond}},
                                     {"start_time", {start, kTicksPerSecond}},
                                     {"stop_time", {start + eiger.count_time_ns(), kTicksPerSecond}}},
                                    2);
  writer.value("series_date").tag(CborWriter::kDateTime).value(iso_time(series.armed_ns));
  const FrameFormat& format = eiger.format();
  writer.value("data").map(eiger.settings().thresholds);
  for (std::uint32_t threshold = 0; threshold < eiger.settings().thresholds; ++threshold) {
    writer.value(channel_name(threshold)).array(format.shape, format.dtype);
    writer.tag(CborWriter::kCompressed).list(3).value("bslz4").value(size_of(format.dtype));
    writer.bytes(eiger.chunk(image, threshold));
  }
  return writer.take();
}

Message stream2_end(const Series& series) {
  return begin_message("end", series, nlohmann::ordered_json::object(), 0).take();
}

}  // namespace

EigerProtocol stream2_protocol() { return {stream2_start, stream2_image, stream2_end}; }

}  // namespace framewire::simulator
