#pragma once

#include <cstddef>
#include <span>

namespace framewire {

/// Whether `block` keeps LZ4's rules and decodes to just so many `bytes`. It reads no literal.
bool is_lz4_block(std::span<const std::byte> block, std::size_t bytes);

}  // namespace framewire
