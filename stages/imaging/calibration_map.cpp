#include "stages/imaging/calibration_map.h"

#include <fmt/core.h>

#include <cmath>

#include "framewire/keys.h"
#include "pipeline/base/core/text.h"
#include "stages/formats/file_list.h"
#include "stages/formats/provenance.h"
#include "stages/formats/recording_status.h"
#include "stages/sources/invalid_key.h"

namespace framewire::imaging {
namespace {

FrameFile open_map(const FrameFileSpec& map, const FrameFormat& frames) {
  FrameFile file = open_finished(map);
  const FrameFormat& format = file.format();
  if (traits_of(format.dtype).complex)
    throw_bad_file(map.path, "holds complex values; a calibration map is real");
  if (format.rows() != frames.rows() || format.columns() != frames.columns() || format.planes() != 1) {
    throw_bad_file(map.path,
                   fmt::format("has the shape {}, and the frames need {} x {}; use a map that was taken with "
                               "the same region and binning",
                               to_string(format.shape), frames.rows(), frames.columns()));
  }
  return file;
}

}  // namespace

KeyKind calibration_map_kind() {
  const std::string description =
      "a path, or {path, dataset, frames, shape, dtype, offset, axes, invalid, ...}";
  return {description, [description](const Node& node) {
            if (node.kind != Node::Kind::map) {
              CalibrationMap spec;
              spec.path = std::any_cast<std::filesystem::path>(kinds::path().parse(node));
              return std::any(spec);
            }
            std::vector<Key> keys = FrameFileSpec::keys();
            keys.push_back({"path", kinds::path(), "", "", true});
            keys.push_back(invalid_key());
            const auto options = std::any_cast<Options>(kinds::map_of(description, keys).parse(node));
            return std::any(CalibrationMap{FrameFileSpec::from(options), invalid_attributes(options)});
          }};
}

FrameFile open_finished(const FrameFileSpec& map, bool may_lack_bands) {
  const std::vector<std::filesystem::path> files = map.files();
  for (const std::filesystem::path& file : files) {
    const auto found = find_status(file);
    if (!found) continue;
    // A glob's last part should be the one with which the stream ended.
    if (!found->finished || (found->status == kContinued && file == files.back() &&
                             files.front() != map.path && has_wildcards(map.path.native()))) {
      throw_bad_file(file, fmt::format("is an unfinished recording, whose status is '{}'; record it again",
                                       printable(found->status)));
    }
    if (!may_lack_bands && found->incomplete > 0 && found->incomplete < found->frames) {
      throw_bad_file(
          file,
          fmt::format("lacks a band in {} of its {} frames, which would spoil their mean; record it again",
                      found->incomplete, found->frames));
    }
  }
  FrameFile opened(map);
  std::error_code error;
  if (const auto missing =
          is_regular_file(map.path, error) ? std::nullopt : opened.provenance().missing_part(!map.frames.end))
    throw InputError(*missing + "; fetch it, or name one part");
  return opened;
}

std::string hash_of_map(const FrameFileSpec& map) {
  FrameFile file = open_finished(map);
  ContentHash hash;
  add_frames(hash, file);
  return hash.text();
}

void add_frames(ContentHash& hash, FrameFile& file) {
  std::vector<std::byte> frame(file.format().bytes());
  for (std::uint64_t index = 0; index < file.frames(); ++index) {
    file.read(index, frame.data());
    hash.add(frame);
  }
}

void check_map(const FrameFileSpec& map, const FrameFormat& frames) { open_map(map, frames); }

StreamValidity validity_of(const CalibrationMap& map, const FrameFile& file) {
  TextMap attributes = file.attributes(map.attributes);
  settle_invalid(attributes, file.format());
  return {attributes, file.format(), *open_cpu()};
}

std::vector<double> load_map(const CalibrationMap& map, const FrameFormat& frames, bool magnitudes) {
  FrameFile file = open_map(map, frames);
  std::vector<double> mean(file.format().elements());
  std::vector<std::uint32_t> counts(mean.size());
  visit_component(file.format().dtype, [&]<class Pixel>(Pixel) {
    each_valid_pixel<Pixel>(map, file, [&](std::uint64_t /*frame*/, std::uint32_t i, Pixel pixel) {
      const auto value = static_cast<double>(pixel);
      mean[i] += magnitudes ? std::abs(value) : value;
      ++counts[i];
    });
  });
  for (std::size_t i = 0; i < mean.size(); ++i) mean[i] = counts[i] > 0 ? mean[i] / counts[i] : NAN;
  return mean;
}

}  // namespace framewire::imaging
