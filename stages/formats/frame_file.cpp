#include "stages/formats/frame_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "pipeline/step/kinds.h"
#include "stages/formats/npy.h"
#include "stages/formats/tiff.h"

namespace framewire {
namespace {

bool is_among(const std::string& extension, std::initializer_list<std::string_view> extensions) {
  return std::ranges::find(extensions, extension) != extensions.end();
}

bool is_tiff(const std::filesystem::path& path) {
  return is_among(extension_of(path), {".tif", ".tiff", ".btf", ".tf8"});
}

ValueKind selection_kind() {
  const std::string description = "a count, or [first, end] with the end left out";
  return {
      description, [description](const Node& node) {
        const auto number = [](const Node& item, std::int64_t lowest) {
          return static_cast<std::uint64_t>(std::any_cast<std::int64_t>(kinds::integer(lowest).parse(item)));
        };
        if (node.kind == Node::Kind::scalar) return std::any(FrameSelection{0, number(node, 1)});
        if (node.kind != Node::Kind::list || node.items.size() != 2) kinds::throw_expected(description, node);
        const FrameSelection selection{number(node.items[0], 0), number(node.items[1], 0)};
        if (selection.end <= selection.first)
          throw InputError("selects no frames; the end must be above the first");
        return std::any(selection);
      }};
}

std::unique_ptr<ArrayReader> open_raw(const FrameFileSpec& spec, InputFile file) {
  const FrameFormat format = spec.raw_format();
  file.require(spec.offset, 0);
  const std::uint64_t bytes = file.size() - spec.offset;
  if (bytes % format.bytes() != 0) {
    throw_bad_file(
        spec.path,
        fmt::format("is no whole number of frames: its {} bytes are {} frames of {} ({} bytes each) "
                    "and {} bytes over; check 'shape', 'dtype' and 'offset'",
                    bytes, bytes / format.bytes(), to_string(format), format.bytes(),
                    bytes % format.bytes()));
  }
  return read_contiguous(std::move(file), spec.offset, format.dtype, {bytes / size_of(format.dtype)});
}

std::unique_ptr<ArrayReader> open_array(const FrameFileSpec& spec) {
  InputFile file(spec.path);
  // Taken as raw, these would give frames of headers and compressed bytes.
  if (is_among(extension_of(spec.path), {".h5", ".hdf5", ".nxs", ".mrc", ".map", ".sigmf-meta", ".npz",
                                         ".png", ".jpg", ".jpeg", ".gz"})) {
    throw_bad_file(spec.path, "is in a format that framewire does not read; convert it to .npy, TIFF or raw");
  }
  if (spec.is_raw()) return open_raw(spec, std::move(file));
  if (spec.offset != 0)
    throw_bad_file(spec.path, "says itself where its data begins; 'offset' is for raw files");
  return is_tiff(spec.path) ? read_tiff(std::move(file)) : read_npy(std::move(file));
}

}  // namespace

std::vector<Key> FrameFileSpec::keys() {
  return {{"shape", kinds::shape(),
           "A frame's shape. Needed for raw data; for other formats it regroups the array."},
          {"dtype", kinds::dtype(),
           "The element type. Needed for raw data; for other formats it must match the file's."},
          {"offset", kinds::integer(0), "Bytes to skip at the start of raw data.", "0"},
          {"frames", selection_kind(), "Which frames to take. All by default."}};
}

FrameFileSpec FrameFileSpec::from(const Options& options) {
  return {options.get<std::filesystem::path>("path"), options.find<Shape>("shape"),
          options.find<DType>("dtype"), static_cast<std::uint64_t>(options.get<std::int64_t>("offset")),
          options.find<FrameSelection>("frames").value_or(FrameSelection{})};
}

bool FrameFileSpec::is_raw() const { return !is_tiff(path) && extension_of(path) != ".npy"; }

FrameFormat FrameFileSpec::raw_format() const {
  if (!shape || !dtype)
    throw_bad_file(path, "is neither .npy nor TIFF; to read it as raw frames, give 'shape' and 'dtype'");
  FrameFormat format{*shape, *dtype};
  format.validate();
  return format;
}

FrameFile::FrameFile(const FrameFileSpec& spec) : array_(open_array(spec)), first_(spec.frames.first) {
  const Shape& whole = array_->shape;
  if (element_count(whole) == 0 || whole.empty()) throw_bad_file(spec.path, "holds no frames");
  if (spec.dtype && *spec.dtype != array_->dtype) {
    throw_bad_file(spec.path, fmt::format("holds {} elements, not {}; leave 'dtype' out",
                                          name_of(array_->dtype), name_of(*spec.dtype)));
  }
  format_ = {spec.shape.value_or(whole.size() <= 2 ? whole : Shape(whole.begin() + 1, whole.end())),
             array_->dtype};
  format_.validate();
  if (element_count(whole) % format_.elements() != 0 || format_.bytes() % array_->granule_bytes != 0) {
    throw_bad_file(
        spec.path,
        fmt::format("holds an array of {}, which does not divide into frames of {}; change 'shape' "
                    "or leave it out",
                    to_string(whole), to_string(format_.shape)));
  }
  const std::uint64_t available = element_count(whole) / format_.elements();
  const std::uint64_t end = spec.frames.end.value_or(available);
  if (end > available) {
    throw_bad_file(spec.path, fmt::format("has {} frames, and 'frames' asks for them up to {}; lower it",
                                          available, end));
  }
  frames_ = end - first_;
}

void FrameFile::read(std::uint64_t index, std::byte* frame) {
  array_->read((first_ + index) * format_.bytes(), {frame, format_.bytes()});
}

}  // namespace framewire
