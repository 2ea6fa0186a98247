#include "stages/imaging/jungfrau_maps.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "pipeline/base/core/log.h"
#include "stages/formats/hdf5/hdf5.h"
#include "stages/formats/recording_status.h"
#include "stages/imaging/jungfrau_word.h"

namespace framewire::imaging {
namespace {

constexpr std::uint64_t kModuleRows = 512;
constexpr std::uint64_t kModuleColumns = 1024;
/// G0, G1 and G2, and then the same in high gain.
constexpr std::uint64_t kMostPlanes = 6;

bool is_plane_count(std::uint64_t planes) {
  return planes == kGains || planes == kGains + 1 || planes == kMostPlanes;
}

/// One file of a map.
struct MapPart {
  CalibrationMap map;
  /// Nothing but its size says that it is PSI's f64.
  bool is_bare = false;
  FrameFormat format{};
  std::uint64_t frames = 0;

  /// Each has its own turn, so that a long list takes one descriptor. Pixels of missing bands are left out.
  FrameFile open() const { return open_finished(map, true); }
  std::uint64_t images() const { return frames * format.planes(); }
  /// The planes of one map: it has several maps if its frames have planes.
  std::uint64_t planes() const { return format.planes() > 1 ? format.planes() : frames; }

  [[noreturn]] void refuse(const std::string& why) const {
    Shape shape = format.shape;
    if (frames > 1) shape.insert(shape.begin(), frames);
    throw_bad_file(map.path, fmt::format("has the shape {}, {}", to_string(shape), why));
  }
};

bool has_size_of_psi_file(const CalibrationMap& map) {
  if (map.shape || map.dtype || map.has_offset || map.frame_header != 0 || !map.is_raw()) return false;
  constexpr std::uint64_t kPlaneBytes = kModuleRows * kModuleColumns * sizeof(double);
  std::error_code error;
  const std::uint64_t bytes = file_size(map.path, error);
  return !error && bytes % kPlaneBytes == 0 && is_plane_count(bytes / kPlaneBytes) && !find_status(map.path);
}

/// So that one HDF5 file can serve both keys.
void prefer_dataset(CalibrationMap& map, const std::string& key) {
  if (!map.dataset.empty() || map.format_of(map.path) != FileFormat::hdf5) return;
  for (const std::string& name : {"/" + key, "/" + key + "s"}) {
    try {
      hdf5::sources_of(map.path, name);
      map.dataset = name;
      return;
    } catch (const InputError& error) {
      log::debug("{}", error.what());
    }
  }
}

/// An entry's files, unless `frames` chooses from them all as one.
std::vector<std::filesystem::path> paths_of(const CalibrationMap& entry) {
  return entry.frames.end ? std::vector{entry.path} : entry.files_to_open();
}

std::vector<MapPart> parts_of(const std::vector<CalibrationMap>& entries, const std::string& key) {
  std::vector<MapPart> parts;
  for (const CalibrationMap& entry : entries) {
    for (std::filesystem::path& path : paths_of(entry)) {
      MapPart part{entry};
      part.map.path = std::move(path);
      prefer_dataset(part.map, key);
      part.is_bare = has_size_of_psi_file(part.map);
      if (part.is_bare) {
        part.map.shape = Shape{kModuleRows, kModuleColumns};
        part.map.dtype = DType::f64;
      }
      const FrameFile file = part.open();
      part.format = file.format();
      part.frames = file.frames();
      if (traits_of(part.format.dtype).complex)
        throw_bad_file(part.map.path, "holds complex values; a calibration map is real");
      parts.push_back(std::move(part));
    }
  }
  return parts;
}

/// Pedestals are saved as u16 too. Their planes have no gain bits, as darks in G0 have none, but are
/// thousands of ADU apart.
bool are_darks(const std::vector<MapPart>& parts) {
  constexpr int kBeyondNoise = 256;
  const auto has_words = [](const MapPart& part) {
    return part.format.dtype == DType::u16 && part.format.planes() == 1;
  };
  if (!std::ranges::all_of(parts, has_words)) return false;
  const MapPart& first = parts.front();
  const std::uint64_t planes = first.frames > 1 ? first.frames : parts.size();
  if (planes == 1 || planes > kMostPlanes) return true;
  const MapPart& second = first.frames > 1 ? first : parts[1];
  if (second.format.shape != first.format.shape) return true;
  std::vector<std::uint16_t> one(first.format.elements());
  std::vector<std::uint16_t> other(one.size());
  first.open().read(0, reinterpret_cast<std::byte*>(one.data()));
  second.open().read(first.frames > 1 ? 1 : 0, reinterpret_cast<std::byte*>(other.data()));
  std::size_t apart = 0;
  for (std::size_t i = 0; i < one.size(); ++i)
    apart += !has_switched(one[i] | other[i]) && std::abs(one[i] - other[i]) > kBeyondNoise ? 1 : 0;
  return apart <= one.size() / 2;
}

/// How a map's files make it up.
enum class MapLayout : std::uint8_t {
  /// Words, in any gains.
  darks,
  /// A file for each plane.
  planes,
  /// Whole maps, which are averaged.
  wholes,
  /// Maps of some rows each, in their order.
  bands
};

void check_bands(const std::vector<MapPart>& parts, const FrameFormat& frames) {
  std::uint64_t rows = 0;
  for (const MapPart& part : parts) {
    if (part.format.planes() > 1 && is_plane_count(part.frames)) {
      part.refuse(
          fmt::format("which may begin with the gains or with the modules; if with the gains, give it "
                      "'shape: [{}, {}]', and else list it for each module, with 'frames: [0, 1]' and so on",
                      frames.rows(), frames.columns()));
    }
    rows += part.images() / part.planes() * part.format.rows();
  }
  if (rows == frames.rows()) return;
  throw InputError(
      fmt::format("its files cover {} rows, and the frames have {}; give one map for all, or a list with one "
                  "for each module",
                  rows, frames.rows()));
}

void check_plane_count(const MapPart& part, std::uint64_t planes, GainPlanes::Of which,
                       std::optional<bool> high_gain) {
  const bool is_gain = which == GainPlanes::Of::gain;
  if (!is_plane_count(planes)) {
    part.refuse(fmt::format("which makes {} plane{}; give one for each of G0, G1 and G2{}", planes,
                            planes == 1 ? "" : "s", is_gain ? "" : ", or dark frames as u16"));
  }
  if (planes > kGains && !high_gain) {
    part.refuse(
        "with planes for high gain too; say how the detector is set, with 'high_gain: false' or true");
  }
  // A pedestal is taken in whichever setting is in use.
  if (planes == kGains && is_gain && high_gain.value_or(false))
    part.refuse("with no fourth plane for high gain; if the three are for that, leave 'high_gain' out");
}

MapLayout layout_of(const std::vector<MapPart>& parts, const FrameFormat& frames, GainPlanes::Of which,
                    std::optional<bool> high_gain) {
  const bool darks = which == GainPlanes::Of::pedestal && are_darks(parts);
  const bool single = std::ranges::all_of(parts, [](const MapPart& part) { return part.images() == 1; });
  for (const MapPart& part : parts) {
    if (part.format.columns() != frames.columns() || part.format.rows() > frames.rows() ||
        ((darks || single) && part.format.rows() != frames.rows())) {
      part.refuse(fmt::format("and the frames are {} x {}; use {} of the same modules", frames.rows(),
                              frames.columns(), darks ? "dark frames" : "a map"));
    }
    if (!darks) check_plane_count(part, single ? parts.size() : part.planes(), which, high_gain);
  }
  if (darks) return MapLayout::darks;
  if (single) return MapLayout::planes;
  // Gains are measured once, so several whole ones are meant for more modules than the frames have.
  const bool may_average = which == GainPlanes::Of::pedestal;
  if (may_average &&
      std::ranges::all_of(parts, [&](const MapPart& part) { return part.format.rows() == frames.rows(); }))
    return MapLayout::wholes;
  check_bands(parts, frames);
  return MapLayout::bands;
}

/// Each pixel's mean in each gain, of the values that it is given.
class GainMeans {
 public:
  explicit GainMeans(std::size_t pixels) : pixels_(pixels), sums_(kGains * pixels), counts_(sums_.size()) {}

  void add_darks(const MapPart& part) {
    FrameFile file = part.open();
    each_valid_pixel<std::uint16_t>(part.map, file,
                                    [&](std::uint64_t /*frame*/, std::uint32_t place, std::uint16_t word) {
                                      if (is_reading(word)) add(gain_of(word), place, adc_of(word));
                                    });
  }

  /// Where a file's images go: they are planes from `first_plane` on, of maps that have `planes` each. The
  /// first map begins at the pixel `first`, and each later one `step` further.
  struct Target {
    std::uint64_t planes = 0;
    std::uint64_t first_plane = 0;
    std::size_t first = 0;
    std::size_t step = 0;
  };

  void add_planes(const MapPart& part, const Target& target, bool high_gain) {
    const auto gains = gains_of_planes(target.planes, high_gain);
    const auto each = static_cast<std::uint32_t>(part.format.rows() * part.format.columns());
    const std::uint64_t in_frame = part.format.planes();
    FrameFile file = part.open();
    std::size_t absurd = 0;
    visit_component(part.format.dtype, [&]<class Pixel>(Pixel) {
      each_valid_pixel<Pixel>(part.map, file, [&](std::uint64_t frame, std::uint32_t place, Pixel pixel) {
        const auto image = static_cast<std::uint32_t>(target.first_plane + frame * in_frame + place / each);
        const auto planes = static_cast<std::uint32_t>(target.planes);
        const auto value = static_cast<double>(pixel);
        if (const unsigned gain = gains.at(image % planes); gain < kGains)
          add(gain, target.first + image / planes * target.step + place % each, value);
        absurd += image == 0 && is_absurd(value) ? 1 : 0;
      });
    });
    if (part.is_bare && absurd > each / 4)
      throw_bad_file(part.map.path,
                     "has the size of a PSI file, but not its f64 values; give 'shape' and 'dtype'");
  }

  std::vector<double> finish() && {
    for (std::size_t i = 0; i < sums_.size(); ++i) sums_[i] = counts_[i] > 0 ? sums_[i] / counts_[i] : NAN;
    return std::move(sums_);
  }

 private:
  /// For a gain or a pedestal in G0, as bytes of another type are.
  static bool is_absurd(double value) {
    return value != 0 && (std::abs(value) < 1e-3 || std::abs(value) > kAdcValues);
  }

  /// kGains for a plane that is not used.
  static std::array<unsigned, kMostPlanes> gains_of_planes(std::uint64_t planes, bool high_gain) {
    if (!high_gain || planes == kGains) return {0, 1, 2, kGains, kGains, kGains};
    if (planes == kMostPlanes) return {kGains, kGains, kGains, 0, 1, 2};
    return {kGains, 1, 2, 0, kGains, kGains};
  }

  void add(unsigned gain, std::size_t place, double value) {
    sums_[gain * pixels_ + place] += value;
    ++counts_[gain * pixels_ + place];
  }

  std::size_t pixels_;
  std::vector<double> sums_;
  std::vector<std::uint32_t> counts_;
};

}  // namespace

void require_words(const FrameFormat& frames) {
  if (frames.dtype != DType::u16) {
    throw InputError(fmt::format(
        "takes a JUNGFRAU's raw u16 words, and its frames are {}; take them straight from the source",
        name_of(frames.dtype)));
  }
  if (frames.planes() > 1) {
    throw InputError(fmt::format(
        "takes modules as bands of one plane, and its frames are {}; give the source 'shape: [{}, {}]'",
        to_string(frames.shape), frames.planes() * frames.rows(), frames.columns()));
  }
}

KeyKind GainPlanes::kind() {
  const KeyKind one = calibration_map_kind();
  return kinds::list_of<CalibrationMap>(one.description + ", or a list of those", one, false);
}

GainPlanes::GainPlanes(const Options& options, Of which)
    : which_(which),
      entries_(options.get<std::vector<CalibrationMap>>(key_for(which))),
      high_gain_(options.find<bool>("high_gain")) {}

std::vector<std::filesystem::path> GainPlanes::files() const {
  std::vector<std::filesystem::path> all;
  for (const CalibrationMap& entry : entries_) std::ranges::move(entry.files(), std::back_inserter(all));
  return all;
}

void GainPlanes::check() const { parts_of(entries_, key_for(which_)); }

void GainPlanes::check(const FrameFormat& frames) const {
  layout_of(parts_of(entries_, key_for(which_)), frames, which_, high_gain_);
}

std::string GainPlanes::hash() const {
  ContentHash hash;
  for (const MapPart& part : parts_of(entries_, key_for(which_))) {
    FrameFile file = part.open();
    add_frames(hash, file);
  }
  return hash.text();
}

std::vector<double> GainPlanes::load(const FrameFormat& frames) const {
  const std::vector<MapPart> parts = parts_of(entries_, key_for(which_));
  const MapLayout layout = layout_of(parts, frames, which_, high_gain_);
  GainMeans means(frames.elements());
  GainMeans::Target target;
  for (const MapPart& part : parts) {
    if (layout == MapLayout::darks) {
      means.add_darks(part);
      continue;
    }
    target.planes = layout == MapLayout::planes ? parts.size() : part.planes();
    target.step = layout == MapLayout::bands ? part.format.rows() * part.format.columns() : 0;
    means.add_planes(part, target, high_gain_.value_or(false));
    target.first_plane += layout == MapLayout::planes ? 1 : 0;
    target.first += part.images() / target.planes * target.step;
  }
  return std::move(means).finish();
}

}  // namespace framewire::imaging
