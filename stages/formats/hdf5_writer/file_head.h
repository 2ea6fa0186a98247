#pragma once

#include <vector>

#include "stages/formats/output_file.h"

namespace framewire::hdf5 {

/// The start of a recording, with the few numbers that say how much of it there is. They change in one write.
class FileHead {
 public:
  struct Extent {
    /// Of the first axis.
    std::uint64_t length = 0;
    /// Of the index of chunks, or of a virtual dataset's mappings.
    std::uint64_t root = 0;
  };

  /// Makes the file claim as much as it has, so that the library will open it even if it has lost its tail.
  static void set_end(OutputFile& file);

  /// The same, but only for one that claims more than it has.
  static void claim_no_more(OutputFile& file);

  /// How long a file says that it is, or 0 if it is of a later form than framewire writes.
  static std::uint64_t claimed_bytes(const std::filesystem::path& path);

  /// `headers` are those of the datasets that grow.
  FileHead(OutputFile& file, const std::vector<std::uint64_t>& headers);

  /// After anything else has written to the file.
  void reread() { file_.read_at(0, bytes_); }
  Extent extent(std::size_t dataset) const;
  void set_extent(std::size_t dataset, Extent extent);
  /// The library refuses a file that is shorter than `end`, and any address beyond that.
  void write(std::uint64_t end);

 private:
  void find_fields(std::uint64_t messages, std::uint64_t bytes, Extent& places, int depth);

  OutputFile& file_;
  /// Where each dataset's two numbers are.
  std::vector<Extent> places_;
  /// Where a virtual dataset says which object of the heap has its mappings, or 0.
  std::uint64_t object_number_at_ = 0;
  std::vector<std::byte> bytes_;
};

}  // namespace framewire::hdf5
