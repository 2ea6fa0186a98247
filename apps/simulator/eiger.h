#pragma once

#include <string>
#include <vector>

#include "apps/simulator/sample.h"

namespace framewire::simulator {

using Bytes = std::vector<std::byte>;

/// A photon-counting detector with the modules and gaps of an EIGER2: what it sees, whatever it then sends.
class Eiger {
 public:
  struct Settings {
    /// Two axes, of u8, u16 or u32.
    FrameFormat format{{1062, 1028}, DType::u16};
    /// Each counts half as many photons as the one before.
    std::uint32_t thresholds = 1;
    /// In each series.
    std::uint64_t images = 100;
    double rate = 20;
    /// How far the sample turns during an image.
    double increment_deg = 0;
    Sample sample{};
  };

  static constexpr const char* kDescription = "Simulated EIGER2";
  static constexpr const char* kSerialNumber = "simulated";
  static constexpr const char* kSensorMaterial = "Si";
  static constexpr double kSensorThicknessM = 450e-6;

  /// Draws and compresses its images. Throws an InputError if they have no room for the spots.
  explicit Eiger(Settings settings);

  const Settings& settings() const { return settings_; }
  const FrameFormat& format() const { return settings_.format; }
  const DiffractionScene& scene() const { return scene_; }
  Geometry::Upright place() const {
    return DiffractionScene::usual_place(format().rows(), format().columns());
  }
  /// With NXmx's bits for gaps and dead pixels.
  const std::vector<std::uint32_t>& pixel_mask() const { return pixel_mask_; }
  /// As bslz4.
  const Bytes& chunk(std::uint64_t image, std::uint32_t threshold) const;

  /// Such as "uint16".
  std::string type_name() const { return "uint" + std::to_string(bits()); }
  std::size_t bits() const { return 8 * size_of(format().dtype); }
  std::uint64_t saturation_value() const { return (std::uint64_t{1} << bits()) - 2; }
  double energy_ev() const;
  double threshold_ev(std::uint32_t threshold) const { return energy_ev() * (4 + threshold) / 8; }

  std::uint64_t frame_time_ns() const;
  std::uint64_t count_time_ns() const { return frame_time_ns() - kReadoutNs; }

 private:
  static constexpr std::uint64_t kReadoutNs = 100;

  template <class Count>
  void draw_chunks();

  Settings settings_;
  std::vector<std::uint32_t> pixel_mask_;
  DiffractionScene scene_;
  /// By image, and then by threshold.
  std::vector<Bytes> chunks_;
};

/// A ZeroMQ message's parts.
using Message = std::vector<Bytes>;

struct Series {
  std::uint64_t id = 0;
  std::string unique_id;
  std::int64_t armed_ns = 0;
};

/// The three messages of one of DECTRIS's protocols. A start has all that `header_detail=all` gives.
struct EigerProtocol {
  Message (*start)(const Eiger&, const Series&);
  Message (*image)(const Eiger&, const Series&, std::uint64_t image);
  Message (*end)(const Series&);
};

EigerProtocol stream2_protocol();
/// It has only the first threshold.
EigerProtocol stream1_protocol();

template <class Range>
Bytes copy_of_bytes(const Range& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

}  // namespace framewire::simulator
