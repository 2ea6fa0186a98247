// One warp decodes each LZ4 block, of any encoder, and trusts nothing in it.
#include "pipeline/base/device/cuda/cuda_error.h"
#include "stages/codecs/bit_planes.cuh"
#include "stages/codecs/block_list.cuh"
#include "stages/codecs/warp_copy.cuh"

namespace framewire {
namespace {

constexpr unsigned kBlockBytes = GpuChunk::kUsualBlockBytes;
constexpr unsigned kShortestMatch = 4;
/// A block is decoded in place, from the end of its room. LZ4 expands so little that what is written stays
/// behind what is read.
constexpr unsigned kRoomBytes = (block_list::longest_block_for(kBlockBytes) + kWarpCopyReach + 63) / 16 * 16;

/// The lanes of a warp all have the same state, and share the copying.
struct Inflater {
  const std::uint8_t* from;
  unsigned from_bytes;
  std::uint8_t* to;
  unsigned to_bytes;
  unsigned read = 0;
  unsigned made = 0;

  /// Adds the bytes that go on where half a token ends. It stops once that is more than the block has.
  __device__ __forceinline__ void extend(unsigned& length) {
    while (length <= to_bytes) {
      const unsigned at = read + threadIdx.x;
      const unsigned byte = at < from_bytes ? from[at] : 0;
      const unsigned last = __ballot_sync(kWholeWarp, byte != 255);
      const unsigned full = last != 0 ? __ffs(last) - 1 : kWarpLanes;
      length += 255 * full;
      read += full;
      if (last == 0) continue;
      length += __shfl_sync(kWholeWarp, byte, full);
      ++read;
      return;
    }
  }

  __device__ __forceinline__ void copy_match(unsigned distance, unsigned length) {
    std::uint8_t* const target = to + made;
    const std::uint8_t* const source = target - distance;
    const unsigned lane = threadIdx.x;
    if (length <= min(distance, kWarpLanes)) {
      if (lane < length) target[lane] = source[lane];
      return;
    }
    if (distance >= kWarpCopyReach) return warp_copy(target, source, length);
    // It repeats a short pattern. Once there is enough of that, words can be copied from several turns back.
    const unsigned inverse = __float2uint_ru(__fdividef(1 << 20, distance)) + 1;
    const auto turns_in = [&](unsigned bytes) { return bytes * inverse >> 20; };
    const unsigned bytewise = length < 2 * kWarpCopyReach ? length : kWarpCopyReach;
#pragma unroll 1
    for (unsigned i = lane; i < bytewise; i += kWarpLanes) target[i] = source[i - turns_in(i) * distance];
    if (bytewise == length) return;
    __syncwarp();
    warp_copy(target + bytewise, target + bytewise - (bytewise / distance + 1) * distance, length - bytewise);
  }

  /// Whether it made just `to_bytes` of just `from_bytes`.
  __device__ __forceinline__ bool run() {
    while (read < from_bytes) {
      const unsigned token = from[read++];
      unsigned literals = token >> 4;
      if (literals == 15) extend(literals);
      if (made + literals > to_bytes || read + literals > from_bytes) return false;
      if (literals > kWarpLanes) {
        warp_copy(to + made, from + read, literals);
      } else if (threadIdx.x < literals) {
        to[made + threadIdx.x] = from[read + threadIdx.x];
      }
      made += literals;
      read += literals;
      __syncwarp();
      if (read + 2 > from_bytes) return read == from_bytes && made == to_bytes;
      const unsigned distance = from[read] | from[read + 1] << 8;
      read += 2;
      unsigned match = kShortestMatch + token % 16;
      if (token % 16 == 15) extend(match);
      if (distance - 1 >= made || made + match > to_bytes) return false;
      // No LZ4 is so long for so little, and in place this match could overwrite it.
      if (from_bytes - read + made + match > block_list::longest_block_for(to_bytes)) return false;
      copy_match(distance, match);
      made += match;
      __syncwarp();
    }
    return false;
  }
};

template <unsigned kElementBytes>
__device__ __forceinline__ void unshuffle_block(const std::uint8_t* planes, unsigned bytes,
                                                std::byte* array) {
  using Eight = bit_planes::Eight<kElementBytes>;
  const unsigned plane_bytes = bytes / sizeof(Eight);
#pragma unroll 1
  for (unsigned i = threadIdx.x; i < plane_bytes; i += kWarpLanes)
    reinterpret_cast<Eight*>(array)[i] = bit_planes::unshuffle<kElementBytes>(planes + i, plane_bytes);
}

/// Copies a block to the end of `room` in whole 16 bytes, and returns where it begins there.
__device__ __forceinline__ const std::uint8_t* stage(const std::uint8_t* block, unsigned length,
                                                     uint4* room) {
  const unsigned skew = reinterpret_cast<std::uintptr_t>(block) % 16;
  const unsigned pieces = (skew + length + 15) / 16;
  // warp_copy() reads past the end.
  uint4* const first = room + kRoomBytes / 16 - 1 - pieces;
#pragma unroll 4
  for (unsigned i = threadIdx.x; i < pieces; i += kWarpLanes)
    first[i] = reinterpret_cast<const uint4*>(block - skew)[i];
  __syncwarp();
  return reinterpret_cast<const std::uint8_t*>(first) + skew;
}

template <unsigned kElementBytes>
__global__ void __launch_bounds__(kWarpLanes) decode_kernel(GpuChunk work, std::uint32_t* damaged) {
  __shared__ uint4 room[kRoomBytes / 16];
  auto& list = *reinterpret_cast<block_list::List*>(work.scratch);
  const unsigned blocks = list.blocks;
  const unsigned block_bytes = list.block_bytes;
  const auto* const chunk = reinterpret_cast<const std::uint8_t*>(work.chunk);
  const unsigned shuffled = work.array_bytes - work.array_bytes % (8 * kElementBytes);
  bool whole = block_bytes > 0;
  unsigned end = GpuChunk::kHeaderBytes;
  for (unsigned index = blockIdx.x; index < blocks && whole; index += gridDim.x) {
    const unsigned start = list.offsets()[index] + GpuChunk::kLengthBytes;
    const unsigned length = block_list::big_endian_at(chunk + start - GpuChunk::kLengthBytes);
    const unsigned place = index * block_bytes;
    const unsigned bytes = min(block_bytes, shuffled - place);
    end = start + length;
    auto* planes = reinterpret_cast<std::uint8_t*>(room);
    if (block_bytes <= kBlockBytes) {
      whole = Inflater{stage(chunk + start, length, room), length, planes, bytes}.run();
    } else {
      planes = reinterpret_cast<std::uint8_t*>(list.offsets() + blocks) + place;
      whole = Inflater{chunk + start, length, planes, bytes}.run();
    }
    if (whole && block_bytes <= kBlockBytes && bytes == kBlockBytes) {
      // With constant strides, from memory that is known to be shared.
      unshuffle_block<kElementBytes>(reinterpret_cast<std::uint8_t*>(room), kBlockBytes, work.array + place);
    } else if (whole) {
      unshuffle_block<kElementBytes>(planes, bytes, work.array + place);
    }
    __syncwarp();
  }
  if (!whole) {
    if (threadIdx.x == 0) *damaged = 1;
  } else if (blockIdx.x == (max(blocks, 1u) - 1) % gridDim.x) {
    for (unsigned i = threadIdx.x; i < work.array_bytes - shuffled; i += kWarpLanes)
      work.array[shuffled + i] = work.chunk[end + i];
  }
}

}  // namespace

void GpuChunk::decode(std::uint32_t chunk_bytes, std::uint32_t* damaged) const {
  using namespace block_list;
  const auto queue = static_cast<cudaStream_t>(stream);
  const unsigned most_stretches = min(array_bytes / (8 * element_bytes) / kBlocksPerStretch, kMostStretches);
  if (most_stretches > 1) guess_kernel<<<most_stretches - 1, kGuessThreads, 0, queue>>>(*this, chunk_bytes);
  list_kernel<<<1, kMostStretches, 0, queue>>>(*this, chunk_bytes);
  bit_planes::with_element_bytes(element_bytes, [&](auto size) {
    decode_kernel<size()>
        <<<(array_bytes + kBlockBytes - 1) / kBlockBytes, kWarpLanes, 0, queue>>>(*this, damaged);
  });
  check_cuda(cudaGetLastError(), "launching the decoder");
}

}  // namespace framewire
