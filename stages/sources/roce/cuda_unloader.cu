// A CRC is linear: each word adds itself, times x to the power of the bits from its start to the frame's end,
// modulo the polynomial. So a thread sums a column of words by Horner's rule, and the sums are weighted.
#include <algorithm>
#include <vector>

#include "pipeline/base/core/limits.h"
#include "pipeline/base/device/cuda/cuda_error.h"
#include "pipeline/base/device/gpu.h"
#include "stages/sources/roce/marks.h"
#include "stages/sources/roce/unloader.h"

namespace framewire::roce {
namespace {

constexpr unsigned kBlockThreads = 256;
constexpr unsigned kRowBytes = kBlockThreads * sizeof(uint4);
constexpr unsigned kMostBlocks = 1024;
constexpr unsigned kFewestRows = 8;
constexpr unsigned kRowsAtOnce = 4;

/// The top bit is x^0, as in zlib.
__host__ __device__ std::uint32_t crc_product(std::uint32_t a, std::uint32_t b) {
  std::uint32_t product = 0;
  for (int bit = 31; bit >= 0; --bit) {
    product ^= (a >> bit & 1) != 0 ? b : 0;
    b = b >> 1 ^ ((b & 1) != 0 ? 0xedb88320U : 0);
  }
  return product;
}

/// x^(8 * bytes). The polynomial is primitive, so powers repeat after 2^32 - 1, and `bytes` may be negative.
std::uint32_t crc_weight(std::int64_t bytes) {
  constexpr std::int64_t kPeriod = 0xffffffff;
  std::uint32_t power = 0x80000000;
  std::uint32_t square = 0x40000000;
  for (std::int64_t bits = (8 * bytes % kPeriod + kPeriod) % kPeriod; bits > 0; bits /= 2) {
    if (bits % 2 != 0) power = crc_product(power, square);
    square = crc_product(square, square);
  }
  return power;
}

struct CrcTables {
  /// For each byte of a sum, its product with the weight of a row.
  std::uint32_t next_row[4][256];
  std::uint32_t columns[kRowBytes / 4];
  std::uint32_t blocks[kMostBlocks];
};

/// In pinned memory, so that kernels report without a copy.
struct KernelResults {
  std::uint32_t crc_shares[kMostBlocks];
  std::uint32_t has_mark;
  std::uint32_t lacks_mark;
};

/// With zeros past the frame's end. A slot is padded beyond the last word.
__device__ uint4 load_padded(const std::byte* frame, std::size_t at, std::size_t bytes) {
  if (at >= bytes) return {};
  const uint4 words = *reinterpret_cast<const uint4*>(frame + at);
  if (at + sizeof words <= bytes) return words;
  const auto kept = [left = static_cast<int>(bytes - at)](std::uint32_t word, int start) {
    return left <= start ? 0 : left >= start + 4 ? word : word & ((1U << 8 * (left - start)) - 1);
  };
  return {kept(words.x, 0), kept(words.y, 4), kept(words.z, 8), kept(words.w, 12)};
}

__global__ void __launch_bounds__(kBlockThreads)
    share_crc(const std::byte* frame, std::size_t bytes, unsigned rows, const CrcTables* tables,
              KernelResults* results) {
  __shared__ std::uint32_t next_row[4][256];
  __shared__ std::uint32_t total;
  for (unsigned byte = 0; byte < 4; ++byte) next_row[byte][threadIdx.x] = tables->next_row[byte][threadIdx.x];
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  const auto moved = [](std::uint32_t sum) {
    return next_row[0][sum & 255] ^ next_row[1][sum >> 8 & 255] ^ next_row[2][sum >> 16 & 255] ^
           next_row[3][sum >> 24];
  };
  uint4 sums{};
  const std::size_t first = std::size_t{blockIdx.x} * rows * kRowBytes + threadIdx.x * sizeof(uint4);
  for (unsigned row = 0; row < rows; row += kRowsAtOnce) {
    uint4 loaded[kRowsAtOnce];
#pragma unroll
    for (unsigned i = 0; i < kRowsAtOnce; ++i)
      loaded[i] = load_padded(frame, first + std::size_t{row + i} * kRowBytes, bytes);
#pragma unroll
    for (const uint4& words : loaded)
      sums = {moved(sums.x) ^ words.x, moved(sums.y) ^ words.y, moved(sums.z) ^ words.z,
              moved(sums.w) ^ words.w};
  }
  const std::uint32_t* weights = tables->columns + 4 * threadIdx.x;
  std::uint32_t share = crc_product(sums.x, weights[0]) ^ crc_product(sums.y, weights[1]) ^
                        crc_product(sums.z, weights[2]) ^ crc_product(sums.w, weights[3]);
  for (unsigned distance = 1; distance < warpSize; distance *= 2)
    share ^= __shfl_xor_sync(~0U, share, distance);
  if (threadIdx.x % warpSize == 0) atomicXor(&total, share);
  __syncthreads();
  if (threadIdx.x == 0) results->crc_shares[blockIdx.x] = crc_product(total, tables->blocks[blockIdx.x]);
}

/// Looks for the marks in `searched`, and then puts them in `marked`. Either may be null.
__global__ void renew_marks(Marks marks, const std::byte* searched, std::byte* marked,
                            KernelResults* results) {
  const std::size_t index = std::size_t{blockIdx.x} * kBlockThreads + threadIdx.x;
  const bool inside = index < marks.count();
  const bool found = inside && searched != nullptr && marks.is_in(searched, index);
  if (inside && marked != nullptr) marks.put_in(marked, index);
  // A store to the host is slow, so only the rare answer is given, and once for each block.
  const bool is_news = marked != nullptr ? found : inside && !found;
  if (__syncthreads_or(is_news) != 0 && threadIdx.x == 0)
    (marked != nullptr ? results->has_mark : results->lacks_mark) = 1;
}

class CudaUnloader final : public Unloader {
 public:
  CudaUnloader(const Layout& layout, std::uint64_t mark, Gpu& gpu)
      : layout_(layout),
        frame_marks_(frame_marks(layout, mark)),
        trailer_marks_(trailer_marks(layout, mark)),
        gpu_(gpu),
        results_(gpu.allocate(sizeof(KernelResults), Memory::pinned, false)),
        trailers_(gpu.allocate_ring(std::max<std::size_t>(layout.trailer.bytes, 1), 2, Memory::pinned)),
        stream_(gpu.make_stream()) {
    // Loads the kernels, since a first launch may wait for the whole GPU.
    gpu.select();
    cudaFuncAttributes attributes;
    check_cuda(cudaFuncGetAttributes(&attributes, share_crc), "loading the CRC kernel");
    check_cuda(cudaFuncGetAttributes(&attributes, renew_marks), "loading the kernel for marks");
    if (layout.checks_crc) make_tables();
  }

  Findings unload(std::byte* slot, std::byte* copy) override {
    begin();
    const std::size_t trailer_bytes = layout_.trailer.bytes;
    std::byte* trailer = slot + layout_.trailer.offset;
    if (trailer_bytes > 0) stream_->copy(trailers_.slot(0), trailer, trailer_bytes);
    stream_->copy(copy, slot, layout_.frame_bytes);
    if (trailer_bytes > 0) stream_->copy(trailers_.slot(1), trailer, trailer_bytes);
    if (layout_.checks_crc) {
      share_crc<<<blocks_, kBlockThreads, 0, native()>>>(copy, layout_.frame_bytes, rows_,
                                                         tables_.as<CrcTables>(), &results());
      check_cuda(cudaGetLastError(), "launching the CRC kernel");
    }
    launch(frame_marks_, copy, slot);
    launch(trailer_marks_, trailers_.slot(0), trailer);
    stream_->synchronize();
    std::uint32_t crc = empty_crc_;
    for (unsigned block = 0; block < blocks_; ++block) crc ^= results().crc_shares[block];
    return {crc,
            results().has_mark != 0,
            {trailers_.slot(0), trailer_bytes},
            std::memcmp(trailers_.slot(0), trailers_.slot(1), trailer_bytes) != 0};
  }

  void set_marks(std::byte* slot) override {
    begin();
    launch(frame_marks_, nullptr, slot);
    launch(trailer_marks_, nullptr, slot + layout_.trailer.offset);
    stream_->synchronize();
  }

  bool has_all_marks(std::byte* slot) override {
    begin();
    launch(frame_marks_, slot, nullptr);
    launch(trailer_marks_, slot + layout_.trailer.offset, nullptr);
    stream_->synchronize();
    return results().lacks_mark == 0;
  }

 private:
  KernelResults& results() const { return *results_.as<KernelResults>(); }
  cudaStream_t native() const { return static_cast<cudaStream_t>(stream_->native()); }

  void begin() {
    gpu_.select();
    results().has_mark = results().lacks_mark = 0;
  }

  void launch(const Marks& marks, const std::byte* searched, std::byte* marked) {
    if (marks.count() == 0) return;
    const auto blocks = static_cast<unsigned>(round_up(marks.count(), kBlockThreads) / kBlockThreads);
    renew_marks<<<blocks, kBlockThreads, 0, native()>>>(marks, searched, marked, &results());
    check_cuda(cudaGetLastError(), "launching the kernel for marks");
  }

  void make_tables() {
    const std::size_t all_rows = round_up(layout_.frame_bytes, kRowBytes) / kRowBytes;
    rows_ = static_cast<unsigned>(round_up(
        std::max<std::size_t>(round_up(all_rows, kMostBlocks) / kMostBlocks, kFewestRows), kRowsAtOnce));
    blocks_ = static_cast<unsigned>(round_up(all_rows, rows_) / rows_);
    const auto bytes = static_cast<std::int64_t>(layout_.frame_bytes);
    // What the first and the last inversion add.
    empty_crc_ = ~crc_product(~0U, crc_weight(bytes));
    const auto tables = std::make_unique<CrcTables>();
    const std::uint32_t row_weight = crc_weight(kRowBytes);
    for (unsigned i = 0; i < 4 * 256; ++i)
      tables->next_row[i / 256][i % 256] = crc_product(i % 256 << i / 256 * 8, row_weight);
    for (unsigned i = 0; i < kRowBytes / 4; ++i) tables->columns[i] = crc_weight(kRowBytes - 4 * i);
    for (unsigned i = 0; i < blocks_; ++i)
      tables->blocks[i] = crc_weight(bytes - std::int64_t{i + 1} * rows_ * kRowBytes);
    tables_ = gpu_.allocate(sizeof(CrcTables), Memory::gpu, false);
    gpu_.copy_now(tables_.data(), tables.get(), sizeof(CrcTables));
  }

  Layout layout_;
  Marks frame_marks_;
  Marks trailer_marks_;
  Gpu& gpu_;
  Buffer results_;
  /// As it was before the copy, and after.
  Ring trailers_;
  Buffer tables_;
  /// For each block of threads.
  unsigned rows_ = 0;
  unsigned blocks_ = 0;
  std::uint32_t empty_crc_ = 0;
  std::unique_ptr<Stream> stream_;
};

}  // namespace

std::unique_ptr<Unloader> make_cuda_unloader(const Layout& layout, std::uint64_t mark, Gpu& gpu) {
  return std::make_unique<CudaUnloader>(layout, mark, gpu);
}

}  // namespace framewire::roce
