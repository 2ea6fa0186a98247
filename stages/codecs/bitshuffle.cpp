#include "stages/codecs/bitshuffle.h"

#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <functional>
#include <memory>
#include <numeric>
#include <utility>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/parallel.h"
#include "stages/codecs/bit_transpose.h"
#include "stages/codecs/lz4_check.h"

namespace framewire {
namespace {

constexpr std::size_t kLengthBytes = 4;
constexpr std::size_t kBlockRoom = LZ4_COMPRESSBOUND(kUsualBlockBytes);
constexpr std::size_t kMostTasks = 256;

/// What one thread takes at a time, of so many `bytes`.
std::size_t task_bytes_for(std::size_t bytes, std::size_t block_bytes) {
  constexpr std::size_t kLeast = 128 * kKiB;
  static const bool is_alone = usable_cores() == 1;
  const std::size_t tasks = is_alone ? 1 : kMostTasks;
  return round_up(std::max(kLeast, round_up(bytes, tasks) / tasks), block_bytes);
}

/// As parallel_for(), but a large `body` costs no allocation.
template <class Body>
void share_out(std::size_t count, const Body& body) {
  parallel_for(count, std::cref(body));
}

void put_big_endian(std::uint64_t number, std::span<std::byte> bytes) {
  for (std::size_t i = bytes.size(); i-- > 0; number >>= 8) bytes[i] = static_cast<std::byte>(number);
}

[[noreturn]] void throw_damaged_chunk() { throw InputError("a compressed chunk is damaged"); }

std::span<const std::byte> take_bytes(std::span<const std::byte>& bytes, std::uint64_t count) {
  if (count > bytes.size()) throw_damaged_chunk();
  return std::exchange(bytes, bytes.subspan(count)).first(count);
}

std::uint64_t take_big_endian(std::span<const std::byte>& bytes, std::size_t count) {
  std::uint64_t number = 0;
  for (const std::byte byte : take_bytes(bytes, count))
    number = number << 8 | static_cast<std::uint64_t>(byte);
  return number;
}

std::span<const std::byte> take_block(std::span<const std::byte>& bytes) {
  const std::uint64_t length = take_big_endian(bytes, kLengthBytes);
  return take_bytes(bytes, length);
}

/// Each length would be a wait for memory. But neighbours are about as long, so later ones can be sent for.
void skip_block(std::span<const std::byte>& bytes) {
  constexpr std::size_t kBlocksAhead = 4;
  constexpr std::size_t kLine = 64;
  const std::size_t guess = kBlocksAhead * (kLengthBytes + take_block(bytes).size());
  if (guess < kLine || guess + kLine >= bytes.size()) return;
  for (const std::size_t at : {guess - kLine, guess, guess + kLine}) __builtin_prefetch(&bytes[at]);
}

/// The `size` bytes from `offset` on, or as many as there are.
template <class Byte>
std::span<Byte> up_to(std::span<Byte> bytes, std::size_t offset, std::size_t size) {
  return bytes.subspan(offset, std::min(size, bytes.size() - offset));
}

void inflate_block(std::span<const std::byte> block, std::span<std::byte> bytes) {
  if (block.size() > INT32_MAX ||
      ::LZ4_decompress_safe(reinterpret_cast<const char*>(block.data()),
                            reinterpret_cast<char*>(bytes.data()), static_cast<int>(block.size()),
                            static_cast<int>(bytes.size())) != static_cast<int>(bytes.size()))
    throw_damaged_chunk();
}

class ZstdInflater {
 public:
  void operator()(std::span<const std::byte> block, std::span<std::byte> bytes) const {
    if (!context_) throw std::bad_alloc();
    if (::ZSTD_decompressDCtx(context_.get(), bytes.data(), bytes.size(), block.data(), block.size()) !=
        bytes.size())
      throw_damaged_chunk();
  }

 private:
  std::unique_ptr<ZSTD_DCtx, decltype(&::ZSTD_freeDCtx)> context_{::ZSTD_createDCtx(), ::ZSTD_freeDCtx};
};

/// Elements are shuffled eight at a time. Any left over end the chunk as they are.
std::size_t shuffled_bytes(std::size_t bytes, std::size_t element_bytes, std::size_t block_bytes) {
  if (!std::has_single_bit(element_bytes) || block_bytes == 0 || block_bytes % (8 * element_bytes) != 0)
    throw_damaged_chunk();
  return bytes - bytes % (8 * element_bytes);
}

/// The chunk from each task's first block on.
auto starts_of_tasks(std::span<const std::byte> chunk, std::size_t tasks, std::size_t task_bytes,
                     std::size_t block_bytes) {
  std::array<std::span<const std::byte>, kMostTasks> starts{chunk.subspan(Lz4ChunkHeader::kBytes)};
  for (std::size_t task = 1; task < tasks; ++task) {
    starts.at(task) = starts.at(task - 1);
    for (std::size_t at = 0; at < task_bytes; at += block_bytes) skip_block(starts.at(task));
  }
  return starts;
}

/// `make_inflater` gives each task what decompresses its blocks.
template <class MakeInflater>
void decode_blocks(std::span<const std::byte> chunk, const Lz4ChunkHeader& header, std::size_t element_bytes,
                   std::span<std::byte> bytes, MakeInflater make_inflater) {
  const std::size_t block_bytes = header.block_bytes == 0 ? kUsualBlockBytes : header.block_bytes;
  const auto shuffled = bytes.first(shuffled_bytes(bytes.size(), element_bytes, block_bytes));
  const std::size_t task_bytes = task_bytes_for(shuffled.size(), block_bytes);
  const std::size_t tasks = std::max<std::size_t>(1, round_up(shuffled.size(), task_bytes) / task_bytes);
  const auto starts = starts_of_tasks(chunk, tasks, task_bytes, block_bytes);
  share_out(tasks, [&](std::size_t task) {
    const auto own = up_to(shuffled, task * task_bytes, task_bytes);
    const auto inflate = make_inflater();
    BitTransposer transposer(element_bytes, std::min(block_bytes, own.size()));
    std::span<const std::byte> rest = starts.at(task);
    for (std::size_t at = 0; at < own.size(); at += block_bytes) {
      const auto block = up_to(own, at, block_bytes);
      inflate(take_block(rest), transposer.room_for(block.size()));
      transposer.unshuffle(block);
    }
    if (task + 1 == tasks)
      std::ranges::copy(take_bytes(rest, bytes.size() - shuffled.size()),
                        bytes.subspan(shuffled.size()).begin());
  });
}

/// Returns how much it has put at `to`, which has room for each block's length and bound.
std::size_t encode_blocks(std::span<const std::byte> bytes, std::size_t element_bytes, std::byte* to) {
  BitTransposer transposer(element_bytes, kUsualBlockBytes);
  std::size_t used = 0;
  for (std::size_t at = 0; at < bytes.size(); at += kUsualBlockBytes) {
    const auto block = transposer.shuffle(up_to(bytes, at, kUsualBlockBytes));
    const auto size = static_cast<int>(block.size());
    const auto length = static_cast<std::size_t>(::LZ4_compress_default(
        reinterpret_cast<const char*>(block.data()), reinterpret_cast<char*>(to + used + kLengthBytes), size,
        LZ4_COMPRESSBOUND(size)));
    put_big_endian(length, {to + used, kLengthBytes});
    used += kLengthBytes + length;
  }
  return used;
}

}  // namespace

std::size_t Bslz4Encoder::encode(std::span<const std::byte> bytes, std::byte* chunk) {
  const auto shuffled = bytes.first(shuffled_bytes(bytes.size(), element_bytes_, kUsualBlockBytes));
  const std::size_t task_bytes = task_bytes_for(shuffled.size(), kUsualBlockBytes);
  const std::size_t tasks = std::max<std::size_t>(1, round_up(shuffled.size(), task_bytes) / task_bytes);
  const std::size_t task_room = task_bytes / kUsualBlockBytes * (kLengthBytes + kBlockRoom);
  put_big_endian(bytes.size(), {chunk, 8});
  put_big_endian(kUsualBlockBytes, {chunk + 8, kLengthBytes});
  // Only the first task knows its place in the chunk beforehand.
  room_.resize((tasks - 1) * task_room);
  const auto room_of = [&](std::size_t task) {
    return task == 0 ? chunk + Lz4ChunkHeader::kBytes : &room_[(task - 1) * task_room];
  };
  std::array<std::size_t, kMostTasks + 1> starts{Lz4ChunkHeader::kBytes};
  share_out(tasks, [&](std::size_t task) {
    starts.at(task + 1) =
        encode_blocks(up_to(shuffled, task * task_bytes, task_bytes), element_bytes_, room_of(task));
  });
  std::partial_sum(starts.begin(), starts.begin() + tasks + 1, starts.begin());
  if (tasks > 1) {
    share_out(tasks - 1, [&](std::size_t before) {
      const std::size_t task = before + 1;
      std::copy_n(room_of(task), starts.at(task + 1) - starts.at(task), chunk + starts.at(task));
    });
  }
  std::ranges::copy(bytes.subspan(shuffled.size()), chunk + starts.at(tasks));
  return starts.at(tasks) + bytes.size() - shuffled.size();
}

void check_bslz4(std::span<const std::byte> chunk, std::size_t element_bytes, std::size_t bytes) {
  const Lz4ChunkHeader header(chunk);
  const std::size_t block_bytes = header.block_bytes == 0 ? kUsualBlockBytes : header.block_bytes;
  if (header.chunk_bytes != bytes) throw_damaged_chunk();
  const std::size_t shuffled = shuffled_bytes(bytes, element_bytes, block_bytes);
  chunk = chunk.subspan(Lz4ChunkHeader::kBytes);
  for (std::size_t at = 0; at < shuffled; at += block_bytes) skip_block(chunk);
  take_bytes(chunk, bytes - shuffled);
}

void copy_bslz4(std::span<const std::byte> chunk, std::size_t element_bytes, std::size_t bytes,
                bool checks_blocks, std::byte* to) {
  const Lz4ChunkHeader header(chunk);
  const std::size_t block_bytes = header.block_bytes == 0 ? kUsualBlockBytes : header.block_bytes;
  if (header.chunk_bytes != bytes) throw_damaged_chunk();
  const std::size_t shuffled = shuffled_bytes(bytes, element_bytes, block_bytes);
  // The work goes by the chunk's length. A sparse image has many sequences in few bytes.
  constexpr std::size_t kLeastWork = 24 * kKiB;
  const std::size_t wanted = std::clamp<std::size_t>(chunk.size() / kLeastWork, 1, kMostTasks);
  const std::size_t task_bytes = round_up(shuffled / wanted + 1, block_bytes);
  const std::size_t tasks = std::max<std::size_t>(1, round_up(shuffled, task_bytes) / task_bytes);
  const auto starts = starts_of_tasks(chunk, tasks, task_bytes, block_bytes);
  const auto copy = [&](std::size_t task) {
    std::span<const std::byte> rest = starts.at(task);
    const std::size_t end = chunk.size() - (task + 1 < tasks ? starts.at(task + 1).size() : 0);
    std::size_t copied = task == 0 ? 0 : chunk.size() - rest.size();
    const auto copy_to = [&](std::size_t place) {
      std::memcpy(to + copied, chunk.data() + copied, place - copied);
      copied = place;
    };
    for (std::size_t at = task * task_bytes; at < std::min(shuffled, (task + 1) * task_bytes);
         at += block_bytes) {
      // A little ahead, so that the check finds its bytes in the cache.
      if (const std::size_t place = chunk.size() - rest.size(); place >= copied)
        copy_to(std::min(end, place + 64 * kKiB));
      const auto block = take_block(rest);
      if (checks_blocks && !is_lz4_block(block, std::min(block_bytes, shuffled - at))) throw_damaged_chunk();
    }
    if (task + 1 == tasks) take_bytes(rest, bytes - shuffled);
    copy_to(end);
  };
  parallel_for_on_half(tasks, std::cref(copy));
}

Lz4ChunkHeader::Lz4ChunkHeader(std::span<const std::byte> chunk, std::size_t best_ratio)
    : chunk_bytes(take_big_endian(chunk, 8)), block_bytes(take_big_endian(chunk, kLengthBytes)) {
  if (chunk_bytes == 0 || chunk_bytes > std::min(kMaxFrameBytes, chunk.size() * best_ratio))
    throw_damaged_chunk();
}

void decode_bslz4(std::span<const std::byte> chunk, std::size_t element_bytes, std::span<std::byte> bytes) {
  decode_blocks(chunk, Lz4ChunkHeader(chunk), element_bytes, bytes, [] { return inflate_block; });
}

void decode_bszstd(std::span<const std::byte> chunk, std::size_t element_bytes, std::span<std::byte> bytes) {
  decode_blocks(chunk, Lz4ChunkHeader(chunk, Lz4ChunkHeader::kBestZstdRatio), element_bytes, bytes,
                [] { return ZstdInflater(); });
}

void decode_bitshuffle(std::span<const std::byte> chunk, std::size_t element_bytes,
                       std::size_t block_elements, std::span<std::byte> bytes) {
  const std::size_t block_bytes = block_elements == 0 ? kUsualBlockBytes : block_elements * element_bytes;
  const std::size_t shuffled = shuffled_bytes(bytes.size(), element_bytes, block_bytes);
  BitTransposer transposer(element_bytes, std::min(block_bytes, shuffled));
  for (std::size_t at = 0; at < shuffled; at += block_bytes) {
    const auto block = up_to(bytes.first(shuffled), at, block_bytes);
    std::ranges::copy(take_bytes(chunk, block.size()), transposer.room_for(block.size()).begin());
    transposer.unshuffle(block);
  }
  std::ranges::copy(take_bytes(chunk, bytes.size() - shuffled), bytes.subspan(shuffled).begin());
}

void decode_lz4(std::span<const std::byte> chunk, std::span<std::byte> bytes) {
  const std::size_t block_bytes = Lz4ChunkHeader(chunk).block_bytes;
  if (block_bytes == 0) throw_damaged_chunk();
  chunk = chunk.subspan(Lz4ChunkHeader::kBytes);
  for (std::size_t at = 0; at < bytes.size(); at += block_bytes) {
    const auto stored = take_block(chunk);
    const auto block = up_to(bytes, at, block_bytes);
    // A block that would not shrink is stored as it is.
    if (stored.size() == block.size()) {
      std::ranges::copy(stored, block.begin());
    } else {
      inflate_block(stored, block);
    }
  }
}

void decode_lz4_block(std::span<const std::byte> block, std::span<std::byte> bytes) {
  inflate_block(block, bytes);
}

}  // namespace framewire
