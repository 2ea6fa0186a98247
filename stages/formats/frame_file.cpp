#include "stages/formats/frame_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "pipeline/core/error.h"
#include "pipeline/frame/invalid_pixels.h"
#include "stages/formats/file_list.h"
#include "stages/formats/open_file.h"
#include "stages/formats/recording_status.h"
#include "stages/formats/sigmf.h"

namespace framewire {
namespace {

std::unique_ptr<ArrayReader> open_watched(const FrameFileSpec& spec, const std::filesystem::path& path,
                                          const std::shared_ptr<InputWatch>& watch) {
  const FileFormat format = spec.format_of(path);
  if (std::error_code error; format == FileFormat::hdf5 || !exists(path, error))
    return open_file(spec, path, watch);
  std::vector files = format == FileFormat::sigmf ? sigmf_files(path) : std::vector{path};
  const bool growing = std::ranges::any_of(files, [](const std::filesystem::path& file) {
    const auto status = read_status_file(file);
    return status && status->status == kRunning;
  });
  // SigMF's metadata is read once, and a recorder rewrites its end.
  if (format == FileFormat::sigmf) std::erase(files, sigmf_meta_path(path));
  for (const std::filesystem::path& file : files) {
    watch->add(file, InputWatch::Kind::plain);
    if (growing) watch->expect_growth(file);
  }
  return read_watched(open_file(spec, path, watch), watch, std::move(files));
}

std::unique_ptr<ArrayReader> open_array(const FrameFileSpec& spec) {
  const auto watch = std::make_shared<InputWatch>();
  const auto shared = std::make_shared<const FrameFileSpec>(spec);
  std::vector<ArrayPart> parts;
  for (const std::filesystem::path& path : files_named_by(spec.path))
    parts.push_back({path.string(),
                     [shared, watch, name = path.string()] { return open_watched(*shared, name, watch); }});
  auto array = read_joined(std::move(parts), spec.shape.has_value());
  if (array->bytes() == 0 && !array->shortfall.empty()) throw InputError(array->shortfall);
  if (array->bytes() == 0 || array->shape.empty()) throw_bad_file(spec.path, "holds no frames");
  if (spec.dtype && *spec.dtype != array->dtype) {
    throw_bad_file(spec.path, fmt::format("holds {} elements, not {}; leave 'dtype' out",
                                          name_of(array->dtype), name_of(*spec.dtype)));
  }
  return array;
}

/// Samples are stored with their channels side by side. A shape that begins with the channels parts them.
void place_channels(const FrameFileSpec& spec, std::uint64_t channels, Shape& stored, Axes& axes) {
  const bool first = stored.size() > 1 && stored.front() == channels && spec.shape && axes.empty();
  const bool last = stored.back() == channels;
  if (first && last) {
    throw_bad_file(spec.path,
                   fmt::format("has {} channels, and 'shape' both begins and ends so; give 'shape' with "
                               "the channels last, and 'axes' for the order that you want",
                               channels));
  }
  if (last) return;
  if (!first) {
    throw_bad_file(spec.path,
                   fmt::format("has {0} channels, which frames of {1} would mix; end 'shape' with {0}, "
                               "or without 'axes' begin it so",
                               channels, to_string(stored)));
  }
  std::ranges::rotate(stored, stored.begin() + 1);
  axes.resize(stored.size());
  std::iota(axes.begin() + 1, axes.end(), 0);
  axes.front() = axes.size() - 1;
}

AxisOrder frame_layout(const FrameFileSpec& spec, const ArrayFacts& array) {
  FrameFormat stored{spec.shape.value_or(array.usual_frame()), array.dtype};
  try {
    stored.validate();
  } catch (const InputError& error) {
    throw_bad_file(spec.path, fmt::format("holds an array of {}, which needs another 'shape': {}",
                                          to_string(array.shape), error.what()));
  }
  Axes axes = spec.axes;
  if (array.channels > 1) place_channels(spec, array.channels, stored.shape, axes);
  return {stored, axes};
}

std::uint64_t count_frames(const FrameFileSpec& spec, const ArrayFacts& array, const FrameFormat& format) {
  const std::uint64_t available = element_count(array.shape) / format.elements();
  const std::string selection = spec.frames.first > 0 && spec.frames.first < available
                                    ? fmt::format("'frames: [{}, {}]'", spec.frames.first, available)
                                    : fmt::format("'frames: {}'", available);
  if (!array.shortfall.empty() && spec.frames.end.value_or(UINT64_MAX) > available) {
    throw InputError(available == 0 ? array.shortfall
                                    : fmt::format("{}; or set {} to take those that are whole",
                                                  array.shortfall, selection));
  }
  // A radio stops where it is told to, but samples are left out only on request.
  const bool may_leave_some = (array.channels > 0 || !array.shortfall.empty()) && available > 0;
  const bool some_over = element_count(array.shape) % format.elements() != 0;
  if ((some_over && !(may_leave_some && spec.frames.end)) || format.bytes() % array.granule_bytes != 0) {
    throw_bad_file(
        spec.path,
        fmt::format(
            "holds an array of {}, which does not divide into frames of {}; change 'shape' or {}",
            to_string(array.shape), to_string(format.shape),
            may_leave_some ? fmt::format("set {} to leave the rest out", selection) : "leave it out"));
  }
  const std::uint64_t end = spec.frames.end.value_or(available);
  if (end > available) {
    throw_bad_file(spec.path,
                   fmt::format("has {} frames, and 'frames' asks for them up to {}; lower it to {}",
                               available, end, selection));
  }
  return end - spec.frames.first;
}

void reorder_mask(TextMap& attributes, const AxisOrder& order) {
  const PixelMask stored = find_mask(attributes, order.format());
  if (!stored.empty()) store_mask(attributes, order.of_bytes(stored));
}

}  // namespace

FrameFile::FrameFile(const FrameFileSpec& spec)
    : array_(open_array(spec)),
      order_(frame_layout(spec, *array_)),
      first_(spec.frames.first),
      frames_(count_frames(spec, *array_, format())) {
  if (array_->channels > 1 && format().columns() == array_->channels && std::ranges::is_sorted(spec.axes))
    array_->attributes[kInterleavedAttribute] = std::to_string(array_->channels);
  if (!std::ranges::is_sorted(spec.axes)) reorder_mask(array_->attributes, order_);
}

void FrameFile::read(std::uint64_t index, std::byte* frame) {
  array_->read((first_ + index) * format().bytes(), order_.begin(frame));
  order_.end(frame);
}

}  // namespace framewire
