#include "stages/formats/origin.h"

#include <fmt/core.h>

#include <bit>

#include "framewire/invalid_pixels.h"
#include "pipeline/base/core/text.h"
#include "stages/attribute_names.h"
#include "stages/formats/frame_file.h"
#include "stages/formats/hdf5/hdf5.h"
#include "stages/formats/hdf5/recorded.h"
#include "stages/formats/recording_links.h"
#include "stages/formats/sample_runs.h"
#include "stages/formats/sigmf.h"

namespace framewire {
namespace {

constexpr const char* kSavedOver =
    "has been saved over since it was recorded, so the IDs, times and attributes beside it are not used";

bool is_there(const std::filesystem::path& path) {
  std::error_code error;
  return exists(path, error);
}

void find_inside(Origin& origin, const FrameFileSpec& spec) {
  auto status = hdf5::read_status(origin.path);
  if (!status || !hdf5::names_recorded_frames(origin.path, spec.dataset)) return;
  if (!status->format && status->status != kUnreadable) return;
  // One that an earlier release began has the rest beside it.
  if (const auto beside =
          status->status.empty() ? read_status_file(recorded_name(origin.path)) : std::nullopt) {
    static_cast<RecordingStatus&>(*status) = static_cast<const RecordingStatus&>(*beside);
    status->expected_frames = beside->expected_frames;
  }
  origin.status = std::move(status);
  origin.listed_as = origin.path;
}

/// With no status beside it, a file of that name need not be framewire's.
bool has_our_header(Origin& origin, const std::filesystem::path& name) try {
  return read_stamps_file(name, false) != nullptr;
} catch (const InputError&) {
  origin.warning =
      "has a .frames.csv with no header 'frame,time_ns' in UTF-8, so no IDs or times are taken from that";
  return false;
}

void find_beside(Origin& origin) {
  std::vector names{origin.path};
  if (origin.format == FileFormat::sigmf && !is_sigmf_archive(origin.path))
    names = {sigmf_meta_path(origin.path), sigmf_data_path(origin.path)};
  for (const std::filesystem::path& given : names) {
    const std::filesystem::path name = recorded_name(given);
    const bool has_status = is_there(status_path(name));
    if (has_status) origin.status = read_status_file(name);
    if (has_status && !origin.status) {
      origin.warning = kSavedOver;
      continue;
    }
    if (is_there(ids_path(name)) && (has_status || has_our_header(origin, name))) origin.listed_as = name;
    if (!has_status && origin.listed_as.empty()) continue;
    origin.warning = origin.listed_as.empty()
                         ? "lacks its .frames.csv, so its IDs and times are not the recorded ones"
                         : "";
    // A recorder of the first releases left only its bookmark to say that it had not finished.
    origin.is_open_ended =
        !has_status && is_there(name.parent_path() / ("." + name.filename().string() + ".resume"));
    return;
  }
}

/// Counts the stamps, and gives a list with missing bands the attribute that earlier releases did not store.
std::uint64_t survey_stamps(StampList& list, TextMap& attributes) {
  std::uint64_t rows = 0;
  std::uint32_t bands = 0;
  for (; list.at(rows) != nullptr; ++rows) bands |= missing_bands_of(list.fields(), *list.at(rows));
  if (list.has_bands())
    attributes.try_emplace(kBandsAttribute, std::to_string(std::max<unsigned>(2, std::bit_width(bands))));
  return rows;
}

/// For a recording that does not say, from how many `rows` its list has.
Shape likely_frame(const Origin& origin, const ArrayFacts& array, const FrameFileSpec& spec,
                   std::uint64_t rows) {
  if (origin.format == FileFormat::npy && array.shape.size() > 1)
    return {array.shape.begin() + 1, array.shape.end()};
  if (origin.format == FileFormat::sigmf && array.stated_frame) return *array.stated_frame;
  const bool is_raw = origin.format == FileFormat::raw;
  Shape frame = is_raw && spec.shape ? *spec.shape : array.usual_frame();
  const std::uint64_t all = element_count(array.shape);
  if (origin.is_open_ended || rows == 0 || all % rows != 0) return frame;
  if (spec.shape && element_count(*spec.shape) == all / rows) return *spec.shape;
  // Without a status, the list may as well be another file's.
  if (!origin.status || origin.status->frames != rows) return frame;
  if (is_raw) return {all / rows};
  if (all / rows > element_count(frame)) frame.insert(frame.begin(), all / rows / element_count(frame));
  return frame;
}

std::string unlike_its_list(const Origin& origin, std::uint64_t stored, std::uint64_t rows) {
  if (origin.format == FileFormat::hdf5)
    return fmt::format("'{}' has {} frames, and IDs for {}; restore it", origin.path.string(), stored, rows);
  return fmt::format(
      "'{}' has {} whole frames, and '{}' lists {}, so one was cut, added to or saved over; restore it, move "
      "the "
      "list away to number the frames anew{}",
      origin.path.string(), stored, ids_path(origin.listed_as).filename().string(), rows,
      !origin.status && stored > rows && rows > 0 && stored % rows == 0
          ? ", give 'shape' if each frame has several planes"
          : "");
}

/// Another file can begin with the same bytes, as two dark frames do.
bool could_hold(const ArrayFacts& array, FileFormat format, const FrameFormat& recorded) {
  if (array.dtype != recorded.dtype) return false;
  const Shape slice(array.shape.begin() + 1, array.shape.end());
  if (format == FileFormat::npy) return slice == recorded.shape;
  if (format == FileFormat::tiff) return array.usual_frame() == Shape{recorded.rows(), recorded.columns()};
  return recorded.elements() % element_count(slice) == 0;
}

void take_recorded_attributes(Origin& origin, ArrayFacts& array) {
  TextMap recorded = std::exchange(origin.status->attributes, {});
  // SigMF's metadata has them too, and there people correct them.
  if (origin.format == FileFormat::sigmf) std::swap(recorded, array.attributes);
  recorded.merge(array.attributes);
  array.attributes = std::move(recorded);
}

}  // namespace

Origin Origin::find(const FrameFileSpec& spec, const std::filesystem::path& path) {
  using enum FileFormat;
  Origin origin{path, spec.format_of(path)};
  if (origin.format == hdf5) find_inside(origin, spec);
  const bool is_written = origin.format == npy || origin.format == tiff || origin.format == sigmf ||
                          (origin.format == raw && spec.offset == 0 && spec.frame_header == 0);
  if (is_written && is_there(path)) find_beside(origin);
  if (!origin.status) return origin;
  if (origin.status->status == kUnreadable) {
    if (origin.format == hdf5) throw_bad_file(path, "has damaged attributes in /entry/framewire; restore it");
    throw_bad_file(
        path, fmt::format("has a status beside it, in {}, that cannot be read; restore that, or move it away "
                          "to do without the stream's name, labels and attributes",
                          kStatusSuffix));
  }
  // Whoever gives another type reads the bytes as something else.
  if (origin.format == raw && origin.status->format && spec.dtype &&
      spec.dtype != origin.status->format->dtype)
    return {path, raw};
  origin.is_open_ended = origin.status->status == kRunning || origin.status->status.empty();
  if (!origin.status->finished && origin.warning.empty())
    origin.warning =
        fmt::format("is an unfinished recording, whose status is '{}'", printable(origin.status->status));
  return origin;
}

bool Origin::finished_with_no_frames() const {
  return status && status->format && status->finished && status->frames == 0 && !is_open_ended &&
         !listed_as.empty();
}

std::unique_ptr<ArrayReader> Origin::open_array(const FrameFileSpec& spec) const {
  if (format == FileFormat::hdf5 && finished_with_no_frames() && hdf5::has_no_recorded_frames(path)) {
    Shape none = status->format->shape;
    none.insert(none.begin(), 0);
    return read_contiguous(InputFile(path), 0, status->format->dtype, none);
  }
  if (format == FileFormat::hdf5 || !status || !status->format || !spec.dataset.empty()) return nullptr;
  const FrameFormat& recorded = *status->format;
  if (is_open_ended && !listed_as.empty() && read_stamps()->at(0) == nullptr) {
    auto none = read_contiguous(InputFile(path), 0, recorded.dtype, {0});
    none->shortfall = fmt::format("'{}' holds no frames, as its recorder had not finished one; leave it out",
                                  path.string());
    return none;
  }
  if (format != FileFormat::raw) return nullptr;
  InputFile file(path);
  const std::uint64_t whole = file.size() / recorded.bytes();
  const bool is_torn = file.size() % recorded.bytes() != 0;
  auto array = read_contiguous(std::move(file), 0, recorded.dtype, {whole * recorded.elements()});
  if (is_torn)
    array->shortfall = fmt::format("'{}' is truncated: it ends within a frame; copy it again", path.string());
  return array;
}

void Origin::apply_to(ArrayReader& array, const FrameFileSpec& spec) {
  marks = array.marks;
  if (marks && warning.empty()) warning = marks->warning;
  if (array.first_image) images = Range{*array.first_image, array.shape[0]};
  elements = element_count(array.shape);
  has_only_gaps = spec.takes_only_gaps && elements == 0 && array.shortfall.empty() &&
                  finished_with_no_frames() && could_hold(array, format, *status->format);
  array.has_only_gaps = has_only_gaps;
  if (array.lacks_frames()) return;
  series = std::exchange(array.series, {});
  elements_of_series = element_count(array.usual_frame());
  if (status && status->format && !could_hold(array, format, *status->format)) {
    status.reset();
    listed_as.clear();
    warning = kSavedOver;
  }
  if (status && status->format) frame = status->format->shape;
  if (!status && marks) status = marks->recorded;
  if (status) take_recorded_attributes(*this, array);
  carrier = number_in(array.attributes, kCarrierAttribute);
  // These say how the frames were delivered, and nothing of the frames.
  array.attributes.erase(kLiveDetectorAttribute);
  is_dealt = array.attributes.erase(kDealtAttribute) > 0;
  std::erase_if(array.attributes, [](const auto& entry) { return entry.first.starts_with(kBandPrefix); });
  if (!listed_as.empty() && !has_only_gaps) end_with_list(array, spec);
  if (frame) array.stated_frame = frame;
  if (listed_as.empty() && status && status->incomplete > 0) {
    array.doubts[kInvalidRowsAttribute] = fmt::format(
        "'{}' lacks its .frames.csv, which says in which frames a band is missing; fetch that, or set "
        "'invalid: none'",
        path.string());
  }
}

void Origin::end_with_list(ArrayReader& array, const FrameFileSpec& spec) {
  // A finished recording that is as long as it says needs no count.
  const bool is_as_stated =
      frame && !is_open_ended && element_count({status->frames, element_count(*frame)}) == elements;
  const std::uint64_t listed = is_as_stated || format == FileFormat::hdf5
                                   ? status->frames
                                   : survey_stamps(*read_stamps(), array.attributes);
  if (!frame) frame = likely_frame(*this, array, spec, listed);
  const std::uint64_t each = element_count(*frame);
  const std::uint64_t stored = elements / each;
  frames = std::min(stored, listed);
  if (is_open_ended) {
    // A frame with no stamp was never acknowledged.
    if (stored >= listed) array.shortfall.clear();
  } else {
    rows = listed;
    // Another program has added frames, which then follow the recorded ones.
    if (format == FileFormat::hdf5 && stored > listed && listed > 0) return;
    // A master's own shortfall names the data file.
    if (format == FileFormat::hdf5 && stored < listed && !array.shortfall.empty()) return;
    if (stored != listed || elements % each != 0) array.shortfall = unlike_its_list(*this, stored, listed);
  }
  const std::uint64_t slice = elements / array.shape[0];
  array.shape[0] = frames * each / slice;
  elements = array.shape[0] * slice;
  frames = elements / each;
}

std::unique_ptr<StampList> Origin::read_stamps() const {
  const std::vector<Field> fields = status ? status->fields : std::vector<Field>();
  return format == FileFormat::hdf5 ? hdf5::read_stamps(path, fields)
                                    : read_stamps_file(listed_as, is_open_ended, fields);
}

}  // namespace framewire
