// What a detector's messages say, in either protocol.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "framewire/attributes.h"
#include "pipeline/base/core/clock.h"
#include "stages/detectors/dectris/pixels.h"

namespace framewire::dectris {

/// Of channels, of a goniometer's axes, and of labels.
inline constexpr std::size_t kMostListed = 16;
/// So that `first_id` can be added to any image's number.
inline constexpr std::uint64_t kImageIdLimit = std::uint64_t{1} << 61;

struct SeriesName {
  std::uint64_t number = 0;
  /// Empty in Stream v1.
  std::string unique{};

  bool matches(const SeriesName& other) const {
    return number == other.number && (unique == other.unique || unique.empty() || other.unique.empty());
  }
};

/// What the start of a series says. Lengths are in metres, times in seconds and angles in degrees.
struct Setup {
  struct Axis {
    double start = 0;
    double increment = 0;
  };

  std::optional<std::uint64_t> images, rows, columns;
  std::optional<DType> dtype;
  std::vector<std::string> channels;
  /// In pixels.
  std::optional<double> beam_row, beam_column;
  std::optional<double> distance, pixel_height, pixel_width;
  /// Whether its rows and columns run otherwise than usual.
  bool is_turned = false;
  std::optional<double> wavelength_angstrom, energy_ev;
  std::optional<double> count_time, frame_time, sensor_thickness, saturation;
  std::string description, serial_number, sensor_material;
  /// By channel.
  std::map<std::string, double> thresholds_ev;
  std::map<std::string, Axis> axes;
  std::vector<Pixels> masks;
  /// From the header's appendix.
  TextMap labels;
  /// Why it has no masks, if they are malformed.
  std::string mask_fault;
};

struct Image {
  std::optional<std::uint64_t> id;
  std::vector<Pixels> channels;
  /// In UTC: what `start_s` counts from.
  std::optional<std::int64_t> epoch_ns;
  std::optional<double> start_s, exposure_s;
};

struct Message {
  enum class Kind : std::uint8_t { unknown, start, image, end };

  Kind kind = Kind::unknown;
  std::optional<SeriesName> series;
  /// Of a start.
  std::unique_ptr<Setup> setup;
  Image image;
  /// Why it is refused. The rest is then what could be read of it.
  std::string fault;
  /// Keeps the bytes of its images or masks.
  std::shared_ptr<const void> memory;
  /// When it was read, and the same in UTC.
  TimePoint arrival{};
  std::int64_t arrival_ns = 0;
};

/// One part of a ZeroMQ message.
struct MessagePart {
  std::span<const std::byte> bytes;
  bool is_last = true;
  std::shared_ptr<const void> memory{};
};

class Parser {
 public:
  virtual ~Parser() = default;
  /// Adds the messages that `part` completes, of which a last part has at least one. No input is an error.
  virtual void take(const MessagePart& part, std::deque<Message>& messages) = 0;
};

std::unique_ptr<Parser> make_stream1_parser();
std::unique_ptr<Parser> make_stream2_parser();

/// A peer's text, as short and plain as attributes, labels and the log need it.
std::string plain_text(std::string_view text);
/// The type that is written as uint16 and so on, if images can have it.
std::optional<DType> dtype_named(std::string_view name);
/// Adds the texts and numbers of an appendix that is a JSON object.
void add_json_labels(std::string_view appendix, TextMap& labels);
void add_label(std::string_view key, std::string_view value, TextMap& labels);

}  // namespace framewire::dectris
