#include "pipeline/engine/ledger.h"

namespace framewire {
namespace {

constexpr std::size_t kLongestReason = 32;
constexpr std::size_t kMaxReasons = 32;

}  // namespace

void Ledger::drop(const std::string& reason, std::uint64_t frames) {
  const bool plain = !reason.empty() && reason.size() <= kLongestReason &&
                     reason.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string::npos;
  const bool has_room = by_reason_.size() < kMaxReasons || by_reason_.contains(reason);
  by_reason_[plain && has_room ? reason : "other"] += frames;
  dropped_ += frames;
}

}  // namespace framewire
