#include "stages/formats/hdf5_writer/checksum.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <tuple>

namespace framewire::hdf5 {
namespace {

constexpr std::size_t kBlockBytes = 12;

}  // namespace

Checksum::Checksum(std::size_t total_bytes)
    : a_(0xdeadbeef + static_cast<std::uint32_t>(total_bytes)), b_(a_), c_(a_) {}

void Checksum::add(std::span<const std::byte> block) {
  std::array<std::uint32_t, 3> words{};
  std::memcpy(words.data(), block.data(), block.size());
  a_ += words[0];
  b_ += words[1];
  c_ += words[2];
}

void Checksum::take(std::span<const std::byte> all, std::size_t count) {
  // The last block is mixed in another way, even if it is full.
  for (; taken_ + kBlockBytes <= std::min(count, all.size() - 1); taken_ += kBlockBytes) {
    add(all.subspan(taken_, kBlockBytes));
    for (const int turn : {4, 6, 8, 16, 19, 4})
      std::tie(a_, b_, c_) = std::tuple(b_, c_ + b_, (a_ - c_) ^ std::rotl(c_, turn));
  }
}

std::uint32_t Checksum::finish(std::span<const std::byte> all) {
  take(all, all.size());
  add(all.subspan(taken_));
  for (const int turn : {14, 11, 25, 16, 4, 14, 24})
    std::tie(a_, b_, c_) = std::tuple(b_, (c_ ^ b_) - std::rotl(b_, turn), a_);
  return b_;
}

}  // namespace framewire::hdf5
