// DECTRIS's Stream v1: each message has parts of JSON, and parts of bare values.
#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <openssl/evp.h>

#include <array>

#include "apps/simulator/eiger.h"
#include "stages/formats/iso_time.h"

namespace framewire::simulator {
namespace {

Bytes json_part(const nlohmann::json& json) { return copy_of_bytes(json.dump()); }

/// Empty where OpenSSL is set to refuse MD5.
std::string md5_text(const Bytes& bytes) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned length = 0;
  if (::EVP_Digest(bytes.data(), bytes.size(), digest.data(), &length, ::EVP_md5(), nullptr) != 1) return {};
  return fmt::format("{:02x}", fmt::join(std::span(digest).first(length), ""));
}

Shape columns_and_rows(const Eiger& eiger) { return {eiger.format().columns(), eiger.format().rows()}; }

nlohmann::json stream1_settings(const Eiger& eiger, const Series& series) {
  const Geometry::Upright place = eiger.place();
  return {{"beam_center_x", place.beam_column},
          {"beam_center_y", place.beam_row},
          {"bit_depth_image", eiger.bits()},
          {"count_time", static_cast<double>(eiger.count_time_ns()) / 1e9},
          {"countrate_correction_applied", false},
          {"countrate_correction_count_cutoff", eiger.saturation_value()},
          {"data_collection_date", iso_time(series.armed_ns)},
          {"description", Eiger::kDescription},
          {"detector_distance", place.distance_m},
          {"detector_number", Eiger::kSerialNumber},
          {"flatfield_correction_applied", true},
          {"frame_time", static_cast<double>(eiger.frame_time_ns()) / 1e9},
          {"nimages", eiger.settings().images},
          {"ntrigger", 1},
          {"omega_increment", eiger.settings().increment_deg},
          {"omega_start", 0.0},
          {"photon_energy", eiger.energy_ev()},
          {"pixel_mask_applied", true},
          {"sensor_material", Eiger::kSensorMaterial},
          {"sensor_thickness", Eiger::kSensorThicknessM},
          {"threshold_energy", eiger.threshold_ev(0)},
          {"trigger_mode", "ints"},
          {"wavelength", eiger.scene().settings().wavelength_angstrom},
          {"x_pixel_size", place.pixel_width_m},
          {"x_pixels_in_detector", eiger.format().columns()},
          {"y_pixel_size", place.pixel_height_m},
          {"y_pixels_in_detector", eiger.format().rows()}};
}

Message stream1_start(const Eiger& eiger, const Series& series) {
  const auto heading = [](const char* htype, const Shape& shape, const char* type) {
    return json_part({{"htype", htype}, {"shape", shape}, {"type", type}});
  };
  // Pairs of counts before and after a correction, which changes none.
  const auto most = static_cast<float>(eiger.saturation_value());
  return {json_part({{"htype", "dheader-1.0"}, {"series", series.id}, {"header_detail", "all"}}),
          json_part(stream1_settings(eiger, series)),
          heading("dflatfield-1.0", columns_and_rows(eiger), "float32"),
          copy_of_bytes(std::vector<float>(eiger.format().elements(), 1)),
          heading("dpixelmask-1.0", columns_and_rows(eiger), "uint32"),
          copy_of_bytes(eiger.pixel_mask()),
          heading("dcountrate_table-1.0", {2, 2}, "float32"),
          copy_of_bytes(std::array<float, 4>{0, 0, most, most})};
}

Message stream1_image(const Eiger& eiger, const Series& series, std::uint64_t image) {
  const Bytes& chunk = eiger.chunk(image, 0);
  const Bytes about = json_part({{"htype", "dimage_d-1.0"},
                                 {"shape", columns_and_rows(eiger)},
                                 {"type", eiger.type_name()},
                                 {"encoding", fmt::format("bs{}-lz4<", eiger.bits())},
                                 {"size", chunk.size()}});
  const std::uint64_t start = image * eiger.frame_time_ns();
  return {json_part(
              {{"htype", "dimage-1.0"}, {"series", series.id}, {"frame", image}, {"hash", md5_text(about)}}),
          about, chunk,
          json_part({{"htype", "dconfig-1.0"},
                     {"start_time", start},
                     {"stop_time", start + eiger.count_time_ns()},
                     {"real_time", eiger.count_time_ns()}})};
}

Message stream1_end(const Series& series) {
  return {json_part({{"htype", "dseries_end-1.0"}, {"series", series.id}})};
}

}  // namespace

EigerProtocol stream1_protocol() { return {stream1_start, stream1_image, stream1_end}; }

}  // namespace framewire::simulator
