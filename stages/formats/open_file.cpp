#include "stages/formats/open_file.h"

#include <fmt/core.h>

#include <set>

#include "stages/formats/hdf5/hdf5.h"
#include "stages/formats/mrc.h"
#include "stages/formats/npy.h"
#include "stages/formats/sigmf.h"
#include "stages/formats/tiff.h"

namespace framewire {
namespace {

std::unique_ptr<ArrayReader> open_raw(const FrameFileSpec& spec, InputFile file) {
  const FrameFormat format = spec.raw_format();
  file.require(spec.offset, 0);
  const std::uint64_t bytes = file.size() - spec.offset;
  if (bytes % format.bytes() != 0) {
    throw_bad_file(
        file.path(),
        fmt::format("is no whole number of frames: its {} bytes are {} frames of {} ({} bytes each) "
                    "and {} bytes over; check 'shape', 'dtype' and 'offset'",
                    bytes, bytes / format.bytes(), to_string(format), format.bytes(),
                    bytes % format.bytes()));
  }
  return read_contiguous(std::move(file), spec.offset, format.dtype, {bytes / size_of(format.dtype)});
}

}  // namespace

std::unique_ptr<ArrayReader> open_file(const FrameFileSpec& spec, const std::filesystem::path& path,
                                       const std::shared_ptr<InputWatch>& watch) {
  InputFile file(path);
  const FileFormat format = spec.format_of(path);
  const std::string extension = extension_of(path);
  // Taken as raw, these would give frames of headers and compressed bytes.
  if (std::set<std::string>{".npz", ".png", ".jpg", ".jpeg", ".gz"}.contains(extension))
    throw_bad_file(path, "is in a format that framewire does not read; convert it to .npy, TIFF or raw");
  if (format != FileFormat::raw && spec.offset != 0)
    throw_bad_file(path, "says itself where its data begins; 'offset' is for raw files");
  if (format != FileFormat::hdf5 && !spec.dataset.empty())
    throw_bad_file(path, "is not HDF5, and has no datasets; leave 'dataset' out");
  switch (format) {
    case FileFormat::npy:
      return read_npy(std::move(file));
    case FileFormat::tiff:
      return read_tiff(std::move(file));
    case FileFormat::hdf5:
      return hdf5::read(path, spec.dataset, spec.shape.has_value(), spec.fills_unwritten, watch);
    case FileFormat::mrc:
      return read_mrc(std::move(file));
    case FileFormat::sigmf:
      return read_sigmf(path);
    case FileFormat::raw:
      break;
  }
  return open_raw(spec, std::move(file));
}

}  // namespace framewire
