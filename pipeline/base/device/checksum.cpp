#include "pipeline/base/device/checksum.h"

#include <xxhash.h>
#if FRAMEWIRE_XXH3_DISPATCH
#include <xxh_x86dispatch.h>
#endif

#include <algorithm>
#include <atomic>
#include <cstring>

#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/parallel.h"

namespace framewire {
namespace {

template <class Visit>
void for_each_mark(const CheckedFrame& frame, std::size_t size, Visit visit) {
  const std::size_t marks = marks_in(size);
  for (std::size_t mark = 1; mark <= marks; ++mark)
    visit(frame.bytes + (mark == marks ? size : mark * kChecksumBlockBytes) - sizeof frame.word);
}

class HostChecker final : public FrameChecker {
 public:
  void checksum(ChecksumKind kind, std::span<CheckedFrame> frames, std::size_t size) override {
    constexpr std::size_t kShareBytes = kMiB;
    const std::size_t shares = round_up(size, kShareBytes) / kShareBytes;
    for (CheckedFrame& frame : frames) frame.word = 0;
    const auto add_share = [&](std::size_t index) {
      CheckedFrame& frame = frames[index / shares];
      const std::size_t offset = index % shares * kShareBytes;
      std::atomic_ref(frame.word) +=
          checksum_of_part(kind, {frame.bytes + offset, std::min(kShareBytes, size - offset)}, offset);
    };
    if (frames.size() * size > kShareBytes) return parallel_for(frames.size() * shares, add_share);
    for (std::size_t index = 0; index < frames.size(); ++index) add_share(index);
  }

  void set_marks(std::span<CheckedFrame> frames, std::size_t size) override {
    for (const CheckedFrame& frame : frames)
      for_each_mark(frame, size, [&](std::byte* at) { std::memcpy(at, &frame.word, sizeof frame.word); });
  }

  void count_marks(std::span<CheckedFrame> frames, std::size_t size) override {
    for (CheckedFrame& frame : frames) {
      std::uint64_t left = 0;
      for_each_mark(frame, size, [&](const std::byte* at) {
        left += std::memcmp(at, &frame.word, sizeof frame.word) == 0 ? 1 : 0;
      });
      frame.word = left;
    }
  }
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
