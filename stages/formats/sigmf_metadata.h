#pragma once

#include "stages/formats/array_io.h"
#include "stages/formats/sample_runs.h"

namespace framewire {

/// What a .sigmf-meta file says, as far as it bears on reading the samples.
struct SigmfMetadata {
  /// Bytes that are no samples, and the sample that follows them.
  struct Header {
    std::uint64_t sample = 0;
    std::uint64_t bytes = 0;
  };

  /// Of either file of a pair, or of an archive. Throws an InputError that names the file.
  static SigmfMetadata load(const std::filesystem::path& path);

  std::filesystem::path data_path;
  /// In an archive, where the samples' file lies.
  std::optional<Range> data_bytes;
  /// The type of a real sample, or of either half of a complex one.
  DType component = DType::u8;
  bool complex = false;
  bool big_endian = false;
  std::uint64_t channels = 1;
  std::vector<Header> headers;
  /// A mark for each capture.
  SampleMarks captures;
  std::uint64_t trailing_bytes = 0;
  std::optional<Shape> frame;
  TextMap attributes;
};

}  // namespace framewire
