// Numbers in the structures of an HDF5 file, which are little-endian.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>

#include "stages/formats/output_file.h"

namespace framewire::hdf5 {

template <class Number>
Number field_at(std::span<const std::byte> bytes, std::size_t offset) {
  Number number{};
  std::memcpy(&number, bytes.subspan(offset, sizeof number).data(), sizeof number);
  return number;
}

/// 0 past the end of the file.
template <class Number>
Number field_at(OutputFile& file, std::uint64_t offset) {
  Number number{};
  if (offset < file.size()) file.read_at(offset, std::as_writable_bytes(std::span(&number, 1)));
  return number;
}

template <class Number>
void set_field(std::span<std::byte> bytes, std::size_t offset, Number number) {
  std::memcpy(bytes.subspan(offset, sizeof number).data(), &number, sizeof number);
}

}  // namespace framewire::hdf5
