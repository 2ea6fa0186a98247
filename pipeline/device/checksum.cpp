#include "pipeline/device/checksum.h"

#include <xxhash.h>

#include <algorithm>
#include <atomic>

#include "pipeline/core/limits.h"
#include "pipeline/core/parallel.h"

namespace framewire {
namespace {

class HostChecksummer final : public Checksummer {
 public:
  std::uint64_t checksum(const std::byte* bytes, std::size_t size) override {
    constexpr std::size_t kShareBytes = kMiB;
    std::atomic<std::uint64_t> total{0};
    const auto add_share = [&](std::size_t share) {
      const std::size_t end = std::min(size, (share + 1) * kShareBytes);
      std::uint64_t sum = 0;
      for (std::size_t at = share * kShareBytes; at < end; at += kChecksumBlockBytes)
        sum += ::XXH64(bytes + at, std::min(kChecksumBlockBytes, end - at), at / kChecksumBlockBytes);
      total += sum;
    };
    size <= kShareBytes ? add_share(0) : parallel_for(round_up(size, kShareBytes) / kShareBytes, add_share);
    return total;
  }
};

}  // namespace

std::unique_ptr<Checksummer> make_host_checksummer() { return std::make_unique<HostChecksummer>(); }

}  // namespace framewire
