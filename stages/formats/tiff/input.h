#pragma once

#include <vector>

#include "stages/formats/input_file.h"
#include "stages/formats/tiff/libtiff.h"

namespace framewire {

/// Shows libtiff a file as if it began at any of its directories. Left to itself, libtiff walks all of them
/// to reach one, remembers each, and gives up after a million.
class TiffInput {
 public:
  explicit TiffInput(InputFile file) : file_(std::move(file)) {}
  TiffInput(const TiffInput&) = delete;
  TiffInput& operator=(const TiffInput&) = delete;

  const InputFile& file() const { return file_; }
  TIFF* get() const { return tiff_.get(); }
  /// At the file's first directory. If this fails, take_tiff_error() says why.
  bool open();
  bool open_at(std::uint64_t directory);

  /// Of the current directory.
  template <class T>
  T field(std::uint32_t tag) const {
    T value{};
    TIFFGetFieldDefaulted(get(), tag, &value);
    return value;
  }
  std::string_view text(std::uint32_t tag) const {
    const char* value = field<const char*>(tag);
    return value == nullptr ? "" : value;
  }

 private:
  void read_at(std::uint64_t offset, std::span<std::byte> bytes);
  static tmsize_t read(thandle_t handle, void* data, tmsize_t bytes);
  static toff_t seek(thandle_t handle, toff_t offset, int whence);

  InputFile file_;
  std::uint64_t position_ = 0;
  /// What stands in for the header's link, which is as far into the file as it is long.
  std::vector<std::byte> link_;
  bool big_endian_ = false;
  /// libtiff reads a directory in several small pieces.
  std::vector<std::byte> block_;
  std::uint64_t block_at_ = 0;
  TiffHandle tiff_{nullptr, TIFFCleanup};
};

}  // namespace framewire
