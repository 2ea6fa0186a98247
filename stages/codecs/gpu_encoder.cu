// One thread block makes each LZ4 block, and writes it straight to its place in the chunk.
//
// Nothing is searched for. In bit planes nearly all that liblz4 finds is either a run of one byte, or a
// repeat of the plane before, as in module gaps and the high bits of negative numbers. So each plane takes
// the better of those two distances, and its matches are the runs of ones in a mask of equal bytes.
#include <cub/block/block_scan.cuh>

#include "pipeline/base/device/cuda/cuda_error.h"
#include "stages/codecs/bit_planes.cuh"
#include "stages/codecs/gpu_codec.h"
#include "stages/codecs/warp_copy.cuh"

namespace framewire {
namespace {

constexpr unsigned kBlockBytes = GpuChunk::kUsualBlockBytes;
/// A thread has one 64-bit mask.
constexpr unsigned kSpanBytes = 64;
constexpr unsigned kThreads = kBlockBytes / kSpanBytes;
constexpr unsigned kShortestMatch = 4;
/// LZ4 lets no match begin in so many last bytes.
constexpr unsigned kLiteralEnd = 12;
/// A literal parts each match from the next.
constexpr unsigned kMostMatches = kBlockBytes / (kShortestMatch + 1) + 1;
/// Its token and its distance.
constexpr unsigned kMatchCost = 3;
constexpr unsigned kLongLiterals = 24;

using Scan = cub::BlockScan<unsigned, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;

struct Shared {
  /// warp_copy() reads past the end.
  alignas(16) std::uint8_t planes[kBlockBytes + 16];
  union {
    /// A bit for each byte that equals the one before it, and the one a plane before it.
    alignas(8) std::uint16_t equal[2][kBlockBytes / 16];
    /// Where literals and matches begin, in turns, and then the block's end.
    std::uint16_t edges[2 * kMostMatches + 2];
  };
  std::uint64_t chosen[kThreads];
  bool repeats_plane[kThreads];
  Scan::TempStorage scan;
  unsigned offset;
};

/// A bit for each of 16 bytes.
__device__ unsigned equal_bytes(uint4 left, uint4 right) {
  const auto unequal = [](unsigned one, unsigned other) {
    const unsigned difference = one ^ other;
    return ((difference & 0x7f7f7f7f) + 0x7f7f7f7f | difference) & 0x80808080;
  };
  const auto eight = [](unsigned low, unsigned high) {
    return __dp4a(low, 0x08040201u, __dp4a(high, 0x80402010u, 0u));
  };
  return ~(eight(unequal(left.x, right.x), unequal(left.y, right.y)) >> 7 |
           eight(unequal(left.z, right.z), unequal(left.w, right.w)) << 1);
}

template <unsigned kPlaneBytes>
__device__ void compare_bytes(Shared& shared, unsigned size) {
  const auto* pieces = reinterpret_cast<const uint4*>(shared.planes);
#pragma unroll
  for (unsigned piece = threadIdx.x, i = 0; i < kSpanBytes / 16; ++i, piece += kThreads) {
    const uint4 own = pieces[piece];
    const unsigned before = piece > 0 ? shared.planes[16 * piece - 1] : ~own.x & 0xff;
    // The planes of a short block are not aligned, and one block is not worth more code.
    const bool has_above = piece >= kPlaneBytes / 16 && size == kBlockBytes;
    const uint4 above = has_above ? pieces[piece - kPlaneBytes / 16] : uint4{~own.x, ~own.y, ~own.z, ~own.w};
    unsigned equal[2]{0xffff, 0xffff};
    if ((own.x | own.y | own.z | own.w | before | above.x | above.y | above.z | above.w) != 0) {
      equal[0] = equal_bytes(own, {own.x << 8 | before, __funnelshift_l(own.x, own.y, 8),
                                   __funnelshift_l(own.y, own.z, 8), __funnelshift_l(own.z, own.w, 8)});
      equal[1] = equal_bytes(own, above);
    }
    shared.equal[0][piece] = equal[0];
    shared.equal[1][piece] = equal[1];
  }
}

/// The ones that are in runs long enough to be matches.
template <class Bits>
__device__ Bits long_runs(Bits bits) {
  bits &= bits >> 1;
  bits &= bits >> 2;
  bits |= bits << 1;
  return bits | bits << 2;
}

/// About how many bytes a span would take.
__device__ int cost_of(std::uint64_t equal) {
  const std::uint64_t matched = long_runs(equal);
  return __popcll(~matched) + kMatchCost * __popcll(matched & ~(matched << 1 | 1));
}

template <unsigned kPlaneBytes>
__device__ void choose_distance(Shared& shared, unsigned size) {
  const std::uint64_t as_run = reinterpret_cast<const std::uint64_t*>(shared.equal[0])[threadIdx.x];
  const std::uint64_t as_repeat = reinterpret_cast<const std::uint64_t*>(shared.equal[1])[threadIdx.x];
  int saving = as_run == as_repeat ? 0 : cost_of(as_run) - cost_of(as_repeat);
#pragma unroll
  for (unsigned apart = 1; apart < kPlaneBytes / kSpanBytes; apart *= 2)
    saving += __shfl_xor_sync(kWholeWarp, saving, apart);
  const int may_match = static_cast<int>(size - kLiteralEnd - threadIdx.x * kSpanBytes);
  std::uint64_t chosen = saving > 0 ? as_repeat : as_run;
  if (may_match < static_cast<int>(kSpanBytes)) chosen &= (std::uint64_t{1} << max(may_match, 0)) - 1;
  shared.chosen[threadIdx.x] = chosen;
  shared.repeats_plane[threadIdx.x] = saving > 0;
}

/// Fills `edges`, and returns the number of sequences.
__device__ unsigned list_matches(Shared& shared, unsigned size) {
  const unsigned span = threadIdx.x;
  // A literal parts matches of different distances.
  const auto mask_of = [&](unsigned one) {
    return shared.chosen[one] &
           ~std::uint64_t{one > 0 && shared.repeats_plane[one] != shared.repeats_plane[one - 1]};
  };
  const std::uint64_t before = span > 0 ? shared.chosen[span - 1] >> 56 : 0;
  const std::uint64_t after = span + 1 < kThreads ? mask_of(span + 1) & 0xff : 0;
  const std::uint64_t own = mask_of(span);
  const auto matched =
      long_runs(static_cast<unsigned __int128>(after << 8 | own >> 56) << 64 | own << 8 | before);
  auto edges = static_cast<std::uint64_t>((matched ^ matched << 1) >> 8);
  unsigned first = 0;
  unsigned count = 0;
  Scan(shared.scan).ExclusiveSum(__popcll(edges), first, count);
  for (; edges != 0; edges &= edges - 1) shared.edges[++first] = span * kSpanBytes + __ffsll(edges) - 1;
  if (span == 0) {
    shared.edges[0] = 0;
    shared.edges[count + 1] = shared.edges[count + 2] = size;
  }
  return count / 2 + 1;
}

/// Literals and then a match, which the block's last lacks.
struct Sequence {
  unsigned from = 0;
  unsigned literals = 0;
  unsigned match = 0;

  Sequence() = default;
  __device__ Sequence(const std::uint16_t* edges, unsigned index)
      : from(edges[2 * index]),
        literals(edges[2 * index + 1] - from),
        match(edges[2 * index + 2] - edges[2 * index + 1]) {}

  /// How many bytes a length takes beyond its half of the token.
  __device__ static unsigned overflow_of(unsigned length) { return (length + 240) / 255; }
  __device__ static std::uint8_t* put_overflow(std::uint8_t* to, unsigned length) {
    if (length < 15) return to;
#pragma unroll 1
    for (length -= 15; length >= 255; length -= 255) *to++ = 255;
    *to = length;
    return to + 1;
  }

  __device__ unsigned head_bytes() const { return 1 + overflow_of(literals); }
  __device__ unsigned bytes() const {
    return head_bytes() + literals + (match > 0 ? 2 + overflow_of(match - kShortestMatch) : 0);
  }

  /// All but long literals.
  __device__ void put(std::uint8_t* to, const std::uint8_t* planes, unsigned distance) const {
    *to = min(literals, 15u) << 4 | (match > 0 ? min(match - kShortestMatch, 15u) : 0);
    to = put_overflow(to + 1, literals);
#pragma unroll 1
    for (unsigned i = 0; i < (literals < kLongLiterals ? literals : 0); ++i) to[i] = planes[from + i];
    if (match == 0) return;
    to[literals] = distance;
    to[literals + 1] = distance >> 8;
    put_overflow(to + literals + 2, match - kShortestMatch);
  }
};

/// Where this block begins in the chunk. Each tells its length, and adds that to its group's, so that none
/// waits on a chain of others. Blocks start in order, so those that it waits for are running or done.
__device__ unsigned find_offset(Shared& shared, unsigned* tallies, unsigned length) {
  constexpr unsigned kOneBlock = 1 << 24;
  const unsigned group = blockIdx.x / kThreads;
  volatile unsigned* const lengths = tallies;
  volatile unsigned* const groups = tallies + gridDim.x;
  if (threadIdx.x == 0) {
    lengths[blockIdx.x] = length;
    atomicAdd(tallies + gridDim.x + group, kOneBlock + length);
  }
  const auto once_at_least = [](volatile unsigned& word, unsigned least) {
    unsigned value = word;
    for (; value < least; value = word) __nanosleep(100);
    return value % kOneBlock;
  };
  unsigned sum = 0;
  for (unsigned i = threadIdx.x; i < group; i += kThreads)
    sum += once_at_least(groups[i], kThreads * kOneBlock);
  if (const unsigned i = group * kThreads + threadIdx.x; i < blockIdx.x) sum += once_at_least(lengths[i], 1);
#pragma unroll
  for (unsigned apart = 1; apart < kWarpLanes; apart *= 2) sum += __shfl_xor_sync(kWholeWarp, sum, apart);
  if (threadIdx.x % kWarpLanes == 0) atomicAdd(&shared.offset, sum);
  __syncthreads();
  return shared.offset;
}

__device__ void put_big_endian(std::uint8_t* to, unsigned number) {
  if (threadIdx.x < 4) to[threadIdx.x] = number >> (24 - 8 * threadIdx.x);
}

/// Returns where it ends in the chunk.
__device__ unsigned put_block(Shared& shared, const GpuChunk& work, unsigned sequences,
                              unsigned plane_bytes) {
  const unsigned each = (sequences + kThreads - 1) / kThreads;
  const unsigned first = threadIdx.x * each;
  unsigned own_bytes = 0;
#pragma unroll 1
  for (unsigned i = first; i < min(first + each, sequences); ++i)
    own_bytes += Sequence(shared.edges, i).bytes();
  unsigned at = 0;
  unsigned length = 0;
  Scan(shared.scan).ExclusiveSum(own_bytes, at, length);
  const unsigned offset =
      find_offset(shared, reinterpret_cast<unsigned*>(work.scratch), GpuChunk::kLengthBytes + length);
  auto* const block = reinterpret_cast<std::uint8_t*>(work.chunk) + offset + GpuChunk::kLengthBytes;
  put_big_endian(block - GpuChunk::kLengthBytes, length);
#pragma unroll 1
  for (unsigned i = first; i < first + each; ++i) {
    const Sequence sequence = i < sequences ? Sequence(shared.edges, i) : Sequence();
    if (i < sequences) {
      const bool repeats_plane =
          shared.repeats_plane[(sequence.from + sequence.literals) / kSpanBytes % kThreads];
      sequence.put(block + at, shared.planes, repeats_plane ? plane_bytes : 1);
    }
    for (unsigned lanes = __ballot_sync(kWholeWarp, sequence.literals >= kLongLiterals); lanes != 0;
         lanes &= lanes - 1) {
      const auto its = [&](unsigned value) { return __shfl_sync(kWholeWarp, value, __ffs(lanes) - 1); };
      warp_copy(block + its(at + sequence.head_bytes()), shared.planes + its(sequence.from),
                its(sequence.literals));
    }
    at += sequence.bytes();
  }
  return offset + GpuChunk::kLengthBytes + length;
}

template <unsigned kElementBytes>
__global__ void __launch_bounds__(kThreads) encode_kernel(GpuChunk work, std::uint32_t* chunk_bytes) {
  using Eight = bit_planes::Eight<kElementBytes>;
  constexpr unsigned kPlaneBytes = kBlockBytes / sizeof(Eight);
  __shared__ Shared shared;
  const unsigned shuffled = work.array_bytes / sizeof(Eight) * sizeof(Eight);
  const unsigned size = min(kBlockBytes, shuffled - blockIdx.x * kBlockBytes);
  const auto* elements = reinterpret_cast<const Eight*>(work.array) + blockIdx.x * kPlaneBytes;
  if (size == kBlockBytes && kPlaneBytes >= kThreads) {
    Eight own[(kPlaneBytes + kThreads - 1) / kThreads];
#pragma unroll
    for (unsigned i = 0; i * kThreads < kPlaneBytes; ++i) own[i] = elements[i * kThreads + threadIdx.x];
#pragma unroll
    for (unsigned i = 0; i * kThreads < kPlaneBytes; ++i)
      bit_planes::shuffle(own[i], shared.planes + i * kThreads + threadIdx.x, kPlaneBytes);
  } else {
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < size / sizeof(Eight); i += kThreads)
      bit_planes::shuffle(Eight(elements[i]), shared.planes + i, size / sizeof(Eight));
  }
  if (threadIdx.x == 0) shared.offset = GpuChunk::kHeaderBytes;
  __syncthreads();

  unsigned end = GpuChunk::kHeaderBytes;
  if (size > 0) {
    compare_bytes<kPlaneBytes>(shared, size);
    __syncthreads();
    choose_distance<kPlaneBytes>(shared, size);
    __syncthreads();
    const unsigned sequences = list_matches(shared, size);
    __syncthreads();
    end = put_block(shared, work, sequences, kPlaneBytes);
  }
  if (blockIdx.x + 1 < gridDim.x) return;

  auto* const chunk = reinterpret_cast<std::uint8_t*>(work.chunk);
  put_big_endian(chunk, 0);
  put_big_endian(chunk + 4, work.array_bytes);
  put_big_endian(chunk + 8, kBlockBytes);
  const unsigned left_over = work.array_bytes - shuffled;
  if (threadIdx.x < left_over) work.chunk[end + threadIdx.x] = work.array[shuffled + threadIdx.x];
  if (threadIdx.x == 0) *chunk_bytes = end + left_over;
}

}  // namespace

void GpuChunk::encode(std::uint32_t* chunk_bytes) const {
  const auto queue = static_cast<cudaStream_t>(stream);
  const unsigned shuffled = array_bytes - array_bytes % (8 * element_bytes);
  const unsigned blocks = max(1u, (shuffled + kBlockBytes - 1) / kBlockBytes);
  check_cuda(cudaMemsetAsync(scratch, 0, encoder_scratch_bytes(array_bytes), queue), "launching the encoder");
  bit_planes::with_element_bytes(element_bytes, [&](auto size) {
    encode_kernel<size()><<<blocks, kThreads, 0, queue>>>(*this, chunk_bytes);
  });
  check_cuda(cudaGetLastError(), "launching the encoder");
}

}  // namespace framewire
