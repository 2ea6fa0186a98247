#include "pipeline/base/device/checksum.h"

#include <xxhash.h>
#if FRAMEWIRE_XXH3_DISPATCH
#include <xxh_x86dispatch.h>
#endif

#include <algorithm>
#include <atomic>
#include <cstring>
#include <vector>

#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/parallel.h"

namespace framewire {
namespace {

template <class Visit>
void for_each_mark(const CheckedFrame& frame, Visit visit) {
  const std::size_t marks = marks_in(frame.size);
  for (std::size_t mark = 1; mark <= marks; ++mark)
    visit(frame.bytes + (mark == marks ? frame.size : mark * kChecksumBlockBytes) - sizeof frame.word);
}

class HostChecker final : public FrameChecker {
 public:
  void checksum(ChecksumKind kind, std::span<CheckedFrame> frames) override {
    constexpr std::size_t kShareBytes = kMiB;
    std::size_t total = 0;
    shares_.clear();
    for (CheckedFrame& frame : frames) {
      frame.word = 0;
      total += frame.size;
      for (std::size_t offset = 0; offset < frame.size; offset += kShareBytes)
        shares_.emplace_back(&frame, offset);
    }
    const auto add_share = [&](std::size_t index) {
      const auto [frame, offset] = shares_[index];
      std::atomic_ref(frame->word) += checksum_of_part(
          kind, {frame->bytes + offset, std::min(kShareBytes, frame->size - offset)}, offset);
    };
    if (total > kShareBytes) return parallel_for(shares_.size(), add_share);
    for (std::size_t index = 0; index < shares_.size(); ++index) add_share(index);
  }

  void set_marks(std::span<CheckedFrame> frames) override {
    for (const CheckedFrame& frame : frames)
      for_each_mark(frame, [&](std::byte* at) { std::memcpy(at, &frame.word, sizeof frame.word); });
  }

  void count_marks(std::span<CheckedFrame> frames) override {
    for (CheckedFrame& frame : frames) {
      std::uint64_t left = 0;
      for_each_mark(frame, [&](const std::byte* at) {
        left += std::memcmp(at, &frame.word, sizeof frame.word) == 0 ? 1 : 0;
      });
      frame.word = left;
    }
  }

 private:
  /// A frame, and where in it a thread's share begins.
  std::vector<std::pair<CheckedFrame*, std::size_t>> shares_;
};

}  // namespace

std::unique_ptr<FrameChecker> make_host_checker() { return std::make_unique<HostChecker>(); }

std::uint64_t checksum_of_part(ChecksumKind kind, std::span<const std::byte> part, std::size_t offset) {
  std::uint64_t sum = 0;
  for (std::size_t at = 0; at < part.size(); at += kChecksumBlockBytes) {
    const std::size_t bytes = std::min(kChecksumBlockBytes, part.size() - at);
    const std::uint64_t index = (offset + at) / kChecksumBlockBytes;
    // The processor's own prefetching stops at the end of each page.
    if (const std::size_t ahead = at + 2 * kChecksumBlockBytes; ahead + 128 < part.size()) {
      __builtin_prefetch(&part[ahead], 0, 2);
      __builtin_prefetch(&part[ahead + 64], 0, 2);
      __builtin_prefetch(&part[ahead + 128], 0, 2);
    }
    sum += kind == ChecksumKind::xxh3 && bytes == kChecksumBlockBytes
               ? XXH3_64bits(&part[at], bytes) * (2 * index + 1)
               : XXH64(&part[at], bytes, index);
  }
  return sum;
}

}  // namespace framewire
