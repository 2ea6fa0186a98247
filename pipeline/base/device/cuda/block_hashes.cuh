// XXH64, and XXH3 of 4 KiB, as their specification gives them. Four threads share a block, and a whole warp
// must call each. Only the first of the four gets the hash.
#pragma once

#include "pipeline/base/device/checksum.h"

namespace framewire::hashes {

using Word = unsigned long long;  // as atomicAdd and the shuffles take it

constexpr Word kPrime1 = 0x9E3779B185EBCA87;
constexpr Word kPrime2 = 0xC2B2AE3D27D4EB4F;
constexpr Word kPrime3 = 0x165667B19E3779F9;
constexpr Word kPrime4 = 0x85EBCA77C2B2AE63;
constexpr Word kPrime5 = 0x27D4EB2F165667C5;
constexpr Word kShortPrime1 = 0x9E3779B1;
constexpr Word kShortPrime2 = 0x85EBCA77;
constexpr Word kShortPrime3 = 0xC2B2AE3D;
constexpr unsigned kLanes = 4;
constexpr unsigned kWholeWarp = 0xffffffff;

__device__ inline Word rotate(Word value, int bits) { return value << bits | value >> (64 - bits); }
__device__ inline Word mix(Word accumulator, Word input) {
  return rotate(accumulator + input * kPrime2, 31) * kPrime1;
}

__device__ inline Word load_bytes(const unsigned char* bytes, unsigned count) {
  Word value = 0;
  for (unsigned i = 0; i < count; ++i) value |= Word{bytes[i]} << 8 * i;
  return value;
}

__device__ inline Word finish(Word hash, const unsigned char* rest, unsigned count) {
  for (; count >= 8; rest += 8, count -= 8)
    hash = rotate(hash ^ mix(0, load_bytes(rest, 8)), 27) * kPrime1 + kPrime4;
  for (; count >= 4; rest += 4, count -= 4)
    hash = rotate(hash ^ load_bytes(rest, 4) * kPrime1, 23) * kPrime2 + kPrime3;
  for (; count > 0; ++rest, --count) hash = rotate(hash ^ *rest * kPrime5, 11) * kPrime1;
  hash = (hash ^ hash >> 33) * kPrime2;
  hash = (hash ^ hash >> 29) * kPrime3;
  return hash ^ hash >> 32;
}

template <bool Aligned>
__device__ Word xxh64(const unsigned char* __restrict__ block, unsigned length, Word seed) {
  constexpr unsigned kStripeBytes = 32;
  const unsigned lane = threadIdx.x % kLanes;
  const unsigned stripes = length / kStripeBytes;
  Word own = seed + (lane == 0 ? kPrime1 + kPrime2 : lane == 1 ? kPrime2 : lane == 2 ? 0 : 0 - kPrime1);
#pragma unroll 16
  for (unsigned stripe = 0; stripe < stripes; ++stripe) {
    const unsigned char* word = block + stripe * kStripeBytes + lane * sizeof(Word);
    own = mix(own, Aligned ? *reinterpret_cast<const Word*>(word) : load_bytes(word, sizeof(Word)));
  }
  Word all[kLanes];
  for (unsigned i = 0; i < kLanes; ++i) all[i] = __shfl_sync(kWholeWarp, own, i, kLanes);

  Word hash = rotate(all[0], 1) + rotate(all[1], 7) + rotate(all[2], 12) + rotate(all[3], 18);
  for (const Word one : all) hash = (hash ^ mix(0, one)) * kPrime1 + kPrime4;
  if (stripes == 0) hash = seed + kPrime5;
  return lane == 0 && length > 0
             ? finish(hash + length, block + stripes * kStripeBytes, length % kStripeBytes)
             : 0;
}

/// XXH3's default secret, and the two stretches of it that begin inside a word.
struct Secret {
  Word words[24];
  Word last_stripe[8];
  Word merging[8];
};

__device__ inline Word scramble(Word accumulator, Word key) {
  return (accumulator ^ accumulator >> 47 ^ key) * kShortPrime1;
}
__device__ inline Word product_of_halves(Word value) { return (value & 0xffffffff) * (value >> 32); }

/// Each thread has two of the eight accumulators.
template <bool Aligned>
__device__ Word xxh3(const unsigned char* __restrict__ block, const Secret& secret) {
  constexpr unsigned kStripeBytes = 64;
  constexpr unsigned kStripes = 16;
  constexpr unsigned kRounds = kChecksumBlockBytes / (kStripes * kStripeBytes);
  const unsigned lane = threadIdx.x % kLanes;
  const unsigned pair = 2 * lane;
  Word even = lane == 0 ? kShortPrime3 : lane == 1 ? kPrime2 : lane == 2 ? kPrime4 : kPrime5;
  Word odd = lane == 0 ? kPrime1 : lane == 1 ? kPrime3 : lane == 2 ? kShortPrime2 : kShortPrime1;
#pragma unroll 1
  for (unsigned round = 0; round < kRounds; ++round) {
#pragma unroll(Aligned ? kStripes : 1)
    for (unsigned stripe = 0; stripe < kStripes; ++stripe) {
      const unsigned char* at = block + (round * kStripes + stripe) * kStripeBytes + pair * sizeof(Word);
      const ulonglong2 data = Aligned ? *reinterpret_cast<const ulonglong2*>(at)
                                      : ulonglong2{load_bytes(at, 8), load_bytes(at + 8, 8)};
      const bool is_last = round == kRounds - 1 && stripe == kStripes - 1;
      const Word* key = (is_last ? secret.last_stripe : secret.words + stripe) + pair;
      even += data.y + product_of_halves(data.x ^ key[0]);
      odd += data.x + product_of_halves(data.y ^ key[1]);
    }
    if (round == kRounds - 1) break;
    even = scramble(even, secret.words[kStripes + pair]);
    odd = scramble(odd, secret.words[kStripes + pair + 1]);
  }
  even ^= secret.merging[pair];
  odd ^= secret.merging[pair + 1];
  Word hash = even * odd ^ __umul64hi(even, odd);
  for (unsigned distance = 1; distance < kLanes; distance *= 2)
    hash += __shfl_xor_sync(kWholeWarp, hash, distance);
  hash += kChecksumBlockBytes * kPrime1;
  hash = (hash ^ hash >> 37) * 0x165667919E3779F9;
  return lane == 0 ? hash ^ hash >> 32 : 0;
}

}  // namespace framewire::hashes
