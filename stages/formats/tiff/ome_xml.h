// OME-TIFF: XML, in a description or a file of its own, says which pages of which files make up its images.
#pragma once

#include <optional>
#include <vector>

#include "stages/formats/input_file.h"

namespace framewire {

/// A TiffData element: pages that follow each other in a file and in an image.
struct OmeRun {
  /// Of the first, among the image's pages.
  std::uint64_t place = 0;
  std::size_t file = 0;
  std::uint64_t first_directory = 0;
  /// By default all that the file has.
  std::optional<std::uint64_t> directories{};
};

struct OmeImage {
  std::uint64_t pages = 0;
  /// In the order of their places.
  std::vector<OmeRun> runs;
};

struct OmeSet {
  /// Where the XML is.
  std::filesystem::path described_in;
  std::vector<std::filesystem::path> files;
  std::vector<OmeImage> images;
};

/// The set that `file` belongs to or describes, if any. Throws an InputError if that cannot be told.
std::optional<OmeSet> find_ome_set(const InputFile& file);

/// Throws an InputError that also says how to read `file` without its set.
[[noreturn]] void throw_bad_set(const std::filesystem::path& file, const std::string& what);

}  // namespace framewire
