#include "stages/formats/open_file.h"

#include <fmt/core.h>

#include <set>

#include "stages/formats/cbf.h"
#include "stages/formats/edf.h"
#include "stages/formats/hdf5/hdf5.h"
#include "stages/formats/mrc.h"
#include "stages/formats/npy.h"
#include "stages/formats/raw.h"
#include "stages/formats/sigmf.h"
#include "stages/formats/signature.h"
#include "stages/formats/tiff.h"
#include "stages/formats/wav.h"

namespace framewire {
namespace {

/// Throws if the file's first bytes are those of another format than `format`.
void refuse_other_format(const std::filesystem::path& path, FileFormat format) {
  const auto found = signature_of_file(path);
  if (found && (format == FileFormat::raw || found->format != format))
    throw_bad_file(path, fmt::format("is {}; {}", found->name, found->remedy));
}

void check_is_raw(const FrameFileSpec& spec, const std::filesystem::path& path) {
  // Taken as raw, these would give frames of headers and compressed bytes.
  if (std::set<std::string>{".npz", ".png", ".jpg", ".jpeg", ".gz"}.contains(extension_of(path))) {
    refuse_other_format(path, FileFormat::raw);
    throw_bad_file(path, "is in a format that framewire does not read; convert it to .npy, TIFF or HDF5");
  }
  // One of our own recordings may begin with any bytes.
  if (std::error_code error;
      !spec.places_frames() && !std::filesystem::exists(path.native() + std::string(kStatusSuffix), error))
    refuse_other_format(path, FileFormat::raw);
}

void check_keys_fit(const FrameFileSpec& spec, const std::filesystem::path& path, FileFormat format) {
  if (format != FileFormat::raw && (spec.offset != 0 || spec.frame_header != 0)) {
    throw_bad_file(path, fmt::format("says itself where its data begins; leave '{}' out",
                                     spec.offset != 0 ? "offset" : "frame_header"));
  }
  if (format != FileFormat::hdf5 && !spec.dataset.empty())
    throw_bad_file(path, "is not HDF5, and has no datasets; leave 'dataset' out");
}

std::unique_ptr<ArrayReader> read_as(FileFormat format, const FrameFileSpec& spec, InputFile file,
                                     const std::shared_ptr<InputWatch>& watch, bool is_again) {
  if (file.size() == 0 && format != FileFormat::sigmf)
    throw FileCutShort(file.path(), "it is empty, and holds no frames");
  switch (format) {
    case FileFormat::npy:
      return read_npy(std::move(file));
    case FileFormat::tiff:
      return read_tiff(std::move(file), spec.ome_sets, watch);
    case FileFormat::hdf5:
      return hdf5::read(file.path(), spec.dataset,
                        {.regrouped = spec.shape.has_value(),
                         .fills_unwritten = spec.fills_unwritten,
                         .describes = !is_again},
                        watch);
    case FileFormat::mrc:
      return read_mrc(std::move(file));
    case FileFormat::sigmf:
      return read_sigmf(file.path());
    case FileFormat::cbf:
      return read_cbf(std::move(file));
    case FileFormat::edf:
      return read_edf(std::move(file));
    case FileFormat::wav:
      return read_wav(std::move(file));
    case FileFormat::raw:
      break;
  }
  return read_raw(std::move(file), spec.raw_format(), spec.offset, spec.frame_header);
}

}  // namespace

std::unique_ptr<ArrayReader> open_file(const FrameFileSpec& spec, const std::filesystem::path& path,
                                       const std::shared_ptr<InputWatch>& watch, bool is_again) {
  InputFile file(path);
  const FileFormat format = spec.format_of(path);
  if (format == FileFormat::raw) check_is_raw(spec, path);
  check_keys_fit(spec, path, format);
  const bool packed = extension_of(path) == ".gz" && format_named_by(path) != FileFormat::raw;
  // Only a file that its reader refuses is suspected of a wrong extension.
  const auto suspect_extension = [&] {
    if (!packed && format != FileFormat::raw && format != FileFormat::sigmf)
      refuse_other_format(path, format);
  };
  try {
    if (packed) file.gunzip();
    auto array = read_as(format, spec, std::move(file), watch, is_again);
    if (array->bytes() == 0) suspect_extension();
    return array;
  } catch (const FileCutShort& cut) {
    suspect_extension();
    return no_frames(cut.what());
  } catch (const InputError&) {
    suspect_extension();
    throw;
  }
}

}  // namespace framewire
