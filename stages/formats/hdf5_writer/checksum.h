#pragma once

#include <cstdint>
#include <span>

namespace framewire::hdf5 {

/// The format's checksum of its own structures, which is Bob Jenkins's lookup3. A copy goes on from where
/// its original is, so bytes that stay the same need to be taken only once.
class Checksum {
 public:
  explicit Checksum(std::size_t total_bytes = 0);

  /// Takes as many of the first `count` of `all` as it can. `all` is the whole text in every call.
  void take(std::span<const std::byte> all, std::size_t count);
  std::uint32_t finish(std::span<const std::byte> all);

 private:
  void add(std::span<const std::byte> block);

  std::uint32_t a_;
  std::uint32_t b_;
  std::uint32_t c_;
  std::size_t taken_ = 0;
};

}  // namespace framewire::hdf5
