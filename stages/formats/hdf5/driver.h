// The library says where a chunk lies only by going through all that come before it. But to read one, it
// looks that up in the chunks' index. So files are opened with its usual driver, changed to tell where a
// chunk would be read from, in place of reading it. All of this needs the Lock.
#pragma once

#include <optional>
#include <span>

#include "stages/formats/hdf5/library.h"
#include "stages/formats/input_file.h"

namespace framewire::hdf5 {

/// Files that are reached by links or mappings inherit it.
void use_own_driver(hid_t file_access);

/// The very file that the library has open, whatever has become of its name.
InputFile input_file_of(hid_t object);

struct ChunkPlace {
  Range bytes;
  /// A bit for each filter that was left out.
  std::uint32_t skipped_filters = 0;
};

/// Of the chunk that begins at `corner`. Nothing if it was never written, or is longer than `most` bytes.
std::optional<ChunkPlace> find_chunk(hid_t dataset, std::span<const hsize_t> corner, std::size_t most);

}  // namespace framewire::hdf5
