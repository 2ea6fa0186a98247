// The GPU's codec against liblz4, with a bitshuffle that moves one bit at a time.
#include "stages/codecs/gpu_codec.h"

#include <gtest/gtest.h>
#include <lz4.h>
#include <lz4hc.h>

#include <optional>
#include <random>

#include "pipeline/base/device/gpu.h"

#if FRAMEWIRE_WITH_CUDA
#include "pipeline/base/device/cuda/cuda_error.h"

namespace framewire {
namespace {

using Octets = std::vector<std::uint8_t>;

struct Sample {
  std::size_t element_bytes;
  Octets array;

  std::size_t shuffled_bytes() const { return array.size() - array.size() % (8 * element_bytes); }
};

void fill_stretch(std::mt19937& random, Sample& sample, std::size_t first, std::size_t end) {
  const std::size_t size = sample.element_bytes;
  const auto kind = random() % 6;
  const std::size_t period = 8 * (1 + random() % 200);
  std::poisson_distribution<std::uint64_t> counts(std::array{0.002, 0.1, 3.0, 500.0}.at(random() % 4));
  for (; first < end; ++first) {
    const std::uint64_t count = counts(random);
    for (std::size_t byte = 0; byte < size; ++byte) {
      std::uint8_t& made = sample.array[first * size + byte];
      made = static_cast<std::uint8_t>(byte < 8 ? count >> 8 * byte : 0);
      if (kind == 0) made = static_cast<std::uint8_t>(random());
      if (kind == 1 && first % period < 19) made = 0xff;
      if (kind == 2 && first >= period) made = sample.array[(first - period) * size + byte];
      if (kind == 3) made = static_cast<std::uint8_t>(period / 8);
    }
  }
}

Sample random_sample(std::mt19937& random, std::size_t most_bytes) {
  const std::size_t size = std::size_t{1} << random() % 5;
  const std::size_t most = std::array<std::size_t, 3>{200, 20000, most_bytes}.at(random() % 3);
  const std::size_t elements =
      random() % 4 == 0 ? (1 + random() % 5) * 8192 / size : 1 + random() % most / size;
  Sample sample{size, Octets(elements * size)};
  // Stretches of different kinds, so that blocks differ in length.
  for (std::size_t first = 0; first < elements;) {
    const std::size_t end = std::min<std::size_t>(elements, first + 1 + random() % (2 * elements));
    fill_stretch(random, sample, first, end);
    first = end;
  }
  return sample;
}

Octets planes_of(const Sample& sample, std::size_t first, std::size_t bytes) {
  const std::size_t plane_bytes = bytes / sample.element_bytes / 8;
  Octets planes(bytes);
  for (std::size_t i = 0; i < bytes; ++i) {
    const std::size_t element = i / sample.element_bytes;
    std::uint8_t* column = planes.data() + i % sample.element_bytes * 8 * plane_bytes + element / 8;
    for (unsigned bits = sample.array[first + i]; bits != 0; bits >>= 1, column += plane_bytes)
      *column |= static_cast<std::uint8_t>((bits & 1) << element % 8);
  }
  return planes;
}

void append_number(Octets& chunk, std::size_t number, int bytes) {
  while (bytes-- > 0) chunk.push_back(static_cast<std::uint8_t>(number >> 8 * bytes));
}

std::size_t number_at(const Octets& chunk, std::size_t at, std::size_t bytes) {
  std::size_t number = 0;
  for (std::size_t i = 0; i < bytes; ++i) number = number << 8 | chunk.at(at + i);
  return number;
}

Octets chunk_by_liblz4(const Sample& sample, std::size_t block_bytes, bool tries_hard) {
  Octets chunk;
  append_number(chunk, sample.array.size(), 8);
  append_number(chunk, block_bytes, 4);
  for (std::size_t first = 0; first < sample.shuffled_bytes(); first += block_bytes) {
    const Octets planes = planes_of(sample, first, std::min(block_bytes, sample.shuffled_bytes() - first));
    const auto* from = reinterpret_cast<const char*>(planes.data());
    const int size = static_cast<int>(planes.size());
    const int room = LZ4_compressBound(size);
    std::vector<char> block(static_cast<std::size_t>(room));
    block.resize(static_cast<std::size_t>(tries_hard ? LZ4_compress_HC(from, block.data(), size, room, 6)
                                                     : LZ4_compress_default(from, block.data(), size, room)));
    append_number(chunk, block.size(), 4);
    chunk.insert(chunk.end(), block.begin(), block.end());
  }
  chunk.insert(chunk.end(), sample.array.begin() + static_cast<std::ptrdiff_t>(sample.shuffled_bytes()),
               sample.array.end());
  return chunk;
}

/// Whether liblz4 finds just that sample in the chunk.
bool liblz4_reads(const Octets& chunk, const Sample& sample) {
  const std::size_t stated = number_at(chunk, 8, 4);
  const std::size_t block_bytes = stated == 0 ? 8192 : stated;
  std::size_t at = 12;
  for (std::size_t first = 0; first < sample.shuffled_bytes(); first += block_bytes) {
    const Octets planes = planes_of(sample, first, std::min(block_bytes, sample.shuffled_bytes() - first));
    const std::size_t length = number_at(chunk, at, 4);
    at += 4 + length;
    Octets found(planes.size());
    if (at > chunk.size() ||
        LZ4_decompress_safe(reinterpret_cast<const char*>(&chunk[at - length]),
                            reinterpret_cast<char*>(found.data()), static_cast<int>(length),
                            static_cast<int>(found.size())) != std::ssize(found) ||
        found != planes)
      return false;
  }
  const auto left_over = std::span(sample.array).subspan(sample.shuffled_bytes());
  return number_at(chunk, 0, 8) == sample.array.size() && at + left_over.size() <= chunk.size() &&
         std::ranges::equal(left_over, std::span(chunk).subspan(at, left_over.size()));
}

std::size_t random_block_bytes(std::mt19937& random, const Sample& sample) {
  const std::size_t group = 8 * sample.element_bytes;
  return std::array<std::size_t, 4>{8192, group * (1 + random() % 9), group * (1 + random() % (9000 / group)),
                                    group * (1 + random() % 9000)}
      .at(random() % 4);
}

/// Every buffer is an allocation of its own, as small as may be, so that compute-sanitizer sees any stray.
class GpuCodecTest : public testing::Test {
 protected:
  void SetUp() override {
    if (count_gpus().count == 0) GTEST_SKIP() << count_gpus().reason;
    gpu_ = open_gpu(0);
    stream_ = gpu_->make_stream();
    word_ = gpu_->allocate(sizeof(std::uint32_t), Memory::pinned, false);
  }

  Octets encode(const Sample& sample) {
    const Buffer array = upload(sample.array);
    const Buffer chunk = upload(Octets(FrameFormat{{array.size()}, DType::u8, Codec::bslz4}.bytes(), 0x5a));
    const Buffer scratch = upload(Octets(GpuChunk::encoder_scratch_bytes(array.size()), 0x5a));
    work_for(sample, array, chunk, scratch).encode(word_.as<std::uint32_t>());
    stream_->synchronize();
    return download(chunk, *word_.as<std::uint32_t>());
  }

  /// The chunk has `after` in the bytes that follow it. `sample` gives only the sizes.
  std::optional<Octets> decode(Octets bytes, const Sample& sample, std::uint8_t after = 0xff) {
    const auto length = static_cast<std::uint32_t>(bytes.size());
    bytes.resize(length + 16, after);
    const Buffer chunk = upload(bytes);
    const Buffer array = upload(Octets(sample.array.size(), after));
    const Buffer scratch = upload(Octets(GpuChunk::decoder_scratch_bytes(array.size()), after));
    *word_.as<std::uint32_t>() = 0;
    work_for(sample, array, chunk, scratch).decode(length, word_.as<std::uint32_t>());
    stream_->synchronize();
    if (*word_.as<std::uint32_t>() != 0) return std::nullopt;
    return download(array, array.size());
  }

 private:
  GpuChunk work_for(const Sample& sample, const Buffer& array, const Buffer& chunk, const Buffer& scratch) {
    return {array.data(),
            static_cast<std::uint32_t>(sample.array.size()),
            static_cast<std::uint32_t>(sample.element_bytes),
            chunk.data(),
            scratch.data(),
            stream_->native()};
  }

  Buffer upload(const Octets& bytes) {
    // The device would round it up to whole pages.
    void* data = nullptr;
    check_cuda(cudaMalloc(&data, bytes.size()), "cudaMalloc");
    Buffer buffer(static_cast<std::byte*>(data), bytes.size(), Memory::gpu, {data, cudaFree});
    stream_->copy(buffer.data(), bytes.data(), bytes.size());
    stream_->synchronize();
    return buffer;
  }

  Octets download(const Buffer& buffer, std::size_t size) {
    Octets bytes(size);
    stream_->copy(bytes.data(), buffer.data(), size);
    stream_->synchronize();
    return bytes;
  }

  std::unique_ptr<Gpu> gpu_;
  std::unique_ptr<Stream> stream_;
  Buffer word_;
};

TEST_F(GpuCodecTest, Liblz4ReadsWhatItEncodes) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const Sample sample = random_sample(random, seed % 30 == 0 ? 3000000 : 100000);
    const Octets chunk = encode(sample);
    ASSERT_TRUE(liblz4_reads(chunk, sample)) << "seed " << seed;
    ASSERT_TRUE(decode(chunk, sample) == sample.array) << "seed " << seed;
    ASSERT_TRUE(encode(sample) == chunk) << "seed " << seed;
  }
}

TEST_F(GpuCodecTest, DecodesLiblz4sBlocksOfAnySize) {
  for (unsigned seed = 0; seed < 400; ++seed) {
    std::mt19937 random(seed);
    const Sample sample = random_sample(random, seed % 30 == 0 ? 3000000 : 100000);
    const Octets chunk = chunk_by_liblz4(sample, random_block_bytes(random, sample), seed % 3 == 0);
    ASSERT_TRUE(decode(chunk, sample) == sample.array) << "seed " << seed;
  }
}

TEST_F(GpuCodecTest, IsNotMisledByPixelsThatLookLikeLengths) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    // Blocks of literals alone, which are false lengths that lead to each other.
    constexpr std::size_t kBlocks = 300;
    constexpr std::size_t kBlockBytes = 256;
    Octets chunk;
    append_number(chunk, kBlocks * kBlockBytes, 8);
    append_number(chunk, kBlockBytes, 4);
    for (std::size_t block = 0; block < kBlocks; ++block) {
      append_number(chunk, 2 + kBlockBytes, 4);
      chunk.insert(chunk.end(), {0xf0, kBlockBytes - 15});
      for (std::size_t i = 0; i < kBlockBytes; i += 4)
        append_number(chunk, 4 * (1 + random() % (1 + seed)), 4);
    }
    Sample sample{1, Octets(kBlocks * kBlockBytes)};
    sample.array = decode(chunk, sample).value_or(sample.array);
    ASSERT_TRUE(liblz4_reads(chunk, sample)) << "seed " << seed;
  }
}

void mutate(std::mt19937& random, Octets& chunk) {
  const std::size_t at =
      random() % (random() % 4 == 0 ? std::min<std::size_t>(chunk.size(), 24) : chunk.size());
  const auto kind = random() % 8;
  if (kind == 0) chunk.resize(at);
  if (kind == 1) chunk.erase(chunk.begin() + static_cast<std::ptrdiff_t>(at));
  if (kind == 2 || kind == 3)
    std::ranges::fill(std::span(chunk).subspan(at, std::min<std::size_t>(chunk.size() - at, random() % 300)),
                      kind == 2 ? 0 : 255);
  if (kind > 3) chunk[at] ^= static_cast<std::uint8_t>(1 << random() % 8);
}

TEST_F(GpuCodecTest, RefusesAMutatedChunkOrReadsItAsLiblz4Does) {
  int refused = 0;
  int compared = 0;
  constexpr int kChunks = 600;
  for (unsigned seed = 0; seed < kChunks; ++seed) {
    std::mt19937 random(seed);
    const Sample sample = random_sample(random, 60000);
    Octets chunk = chunk_by_liblz4(sample, random_block_bytes(random, sample), false);
    for (auto changes = 1 + random() % 3; changes > 0 && !chunk.empty(); --changes) mutate(random, chunk);
    const std::optional<Octets> array = decode(chunk, sample);
    ASSERT_TRUE(decode(chunk, sample, 0) == array) << "seed " << seed << " reads beyond its chunk";
    refused += array ? 0 : 1;
    compared += array && liblz4_reads(chunk, {sample.element_bytes, *array}) ? 1 : 0;
  }
  EXPECT_GT(refused, kChunks / 4);
  EXPECT_GT(compared, kChunks / 20);
  EXPECT_EQ(refused + compared, kChunks);
}

}  // namespace
}  // namespace framewire
#endif
