// For formats in which each block of images follows a text header of its own: CBF and EDF.
#pragma once

#include "stages/formats/array_io.h"

namespace framewire {

/// A header's values, by their names in lower case.
class HeaderFields {
 public:
  explicit HeaderFields(std::filesystem::path file) : file_(std::move(file)) {}

  void set(std::string_view name, std::string_view value);
  bool has(std::string_view name) const;
  /// In lower case, or empty.
  std::string text(std::string_view name) const;
  /// Throws an InputError if it is not a count, or is absent and has no default.
  std::uint64_t count(std::string_view name, std::optional<std::uint64_t> by_default = {}) const;

 private:
  std::filesystem::path file_;
  TextMap values_;
};

struct ImageBlock {
  /// Of one image.
  FrameFormat format;
  std::uint64_t images = 1;
  bool big_endian = false;
  std::uint64_t offset = 0;
  std::uint64_t stored_bytes = 0;
  /// Fills `pixels` with all the block's images, or returns false. Empty if they are stored as they are.
  std::function<bool(std::span<const std::byte> stored, std::span<std::byte> pixels)> decode{};

  std::uint64_t bytes() const { return element_count({images, format.bytes()}); }
};

/// `next` gives each block in turn, and then nothing. Once there is a block, an InputError from it is a
/// shortfall, as is a block that is cut short or unlike the first.
std::unique_ptr<ArrayReader> read_image_blocks(
    InputFile file, const std::function<std::optional<ImageBlock>(const InputFile&)>& next);

}  // namespace framewire
