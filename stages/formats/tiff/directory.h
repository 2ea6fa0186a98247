#pragma once

#include <optional>
#include <vector>

#include "stages/formats/input_file.h"

namespace framewire {

/// A directory as it is stored, for what libtiff keeps back: a tag's count, a second description, the strips
/// of a volume, and that any of them was cut off.
class TiffDirectory {
 public:
  /// The file's first by default. Throws an InputError if it is no TIFF, or ends too soon.
  explicit TiffDirectory(const InputFile& file, std::optional<std::uint64_t> offset = {});

  /// Where the next directory is, or 0.
  std::uint64_t link() const { return link_; }
  /// How many values a tag has.
  std::uint64_t count(std::uint16_t tag) const;
  std::vector<std::uint64_t> integers(std::uint16_t tag) const;
  /// At most so many bytes of each description. Throws if any is cut off.
  std::vector<std::string> descriptions(std::size_t most) const;

 private:
  struct Entry {
    std::uint16_t tag = 0;
    std::size_t value_bytes = 1;
    std::uint64_t count = 0;
    std::uint64_t offset = 0;
  };

  std::uint64_t number(std::string_view bytes) const;
  std::string whole(std::uint64_t offset, std::uint64_t bytes) const;

  const InputFile& file_;
  bool big_endian_ = false;
  std::vector<Entry> entries_;
  std::uint64_t link_ = 0;
};

}  // namespace framewire
