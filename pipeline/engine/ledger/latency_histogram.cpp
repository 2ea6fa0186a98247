#include "pipeline/engine/ledger/latency_histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace framewire {
namespace {

// A bucket is named by a value's leading bits and how far they are shifted.
constexpr unsigned kLeadingBits = 7;
constexpr std::size_t kBucketsPerShift = std::size_t{1} << kLeadingBits;

}  // namespace

LatencyHistogram::LatencyHistogram() : buckets_((64 - kLeadingBits + 1) * kBucketsPerShift) {}

void LatencyHistogram::add(Duration latency) {
  const auto ns =
      static_cast<std::uint64_t>(std::max<std::int64_t>(0, std::chrono::nanoseconds(latency).count()));
  const auto shift = static_cast<std::size_t>(std::bit_width(ns >> kLeadingBits));
  ++buckets_[shift * kBucketsPerShift + (ns >> shift)];
  ++count_;
  max_ns_ = std::max(max_ns_, ns);
}

double LatencyHistogram::percentile_us(double fraction) const {
  const auto rank = static_cast<std::uint64_t>(std::ceil(fraction * static_cast<double>(count_)));
  std::uint64_t seen = 0;
  for (std::size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
    seen += buckets_[bucket];
    if (seen == 0 || seen < rank) continue;
    const double middle = std::ldexp(static_cast<double>(bucket % kBucketsPerShift) + 0.5,
                                     static_cast<int>(bucket / kBucketsPerShift));
    return std::min(middle / 1e3, max_us());
  }
  return 0;
}

}  // namespace framewire
