#include "pipeline/base/core/tally.h"

namespace framewire {

void Tally::add(const std::string& reason, std::uint64_t frames) {
  if (frames > 0) (reason.empty() ? completed : entry_for_reason(dropped, reason)) += frames;
}

void Tally::add(const Tally& other) {
  completed += other.completed;
  for (const auto& [reason, frames] : other.dropped) add(reason, frames);
}

std::uint64_t Tally::total() const {
  std::uint64_t sum = completed;
  for (const auto& [reason, frames] : dropped) sum += frames;
  return sum;
}

std::uint64_t Tally::of(const std::string& reason) const {
  if (reason.empty()) return completed;
  const auto entry = dropped.find(reason);
  return entry == dropped.end() ? 0 : entry->second;
}

std::uint64_t Tally::completions() const { return completed + of(kVetoed) + of(kSummed); }

std::string plain_reason(const std::string& reason) {
  constexpr std::size_t kLongestReason = 32;
  const bool plain = !reason.empty() && reason.size() <= kLongestReason &&
                     reason.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string::npos;
  return plain ? reason : "other";
}

}  // namespace framewire
