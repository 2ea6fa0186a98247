#pragma once

#include <algorithm>
#include <deque>

#include "pipeline/transport/protocol/messages.h"

namespace framewire {

/// The slots for which a link expects frames, in credit order.
class OpenSlots {
 public:
  struct Entry {
    std::uint64_t credit;
    std::uint32_t slot;
  };

  void open(const protocol::Credit& credit) { entries_.push_back({credit.number, credit.slot}); }

  void close(std::uint64_t credit) {
    const auto entry = std::ranges::find(entries_, credit, &Entry::credit);
    if (entry != entries_.end()) entries_.erase(entry);
  }

  /// The slot of a frame that has used `credit`. Credits are used in order, so earlier ones never will be.
  std::uint32_t use(std::uint64_t credit) {
    const auto entry = std::ranges::find(entries_, credit, &Entry::credit);
    if (entry == entries_.end())
      throw protocol::Violation(protocol::Rule::credits, "it sent a frame without a credit");
    const std::uint32_t slot = entry->slot;
    entries_.erase(entries_.begin(), std::next(entry));
    return slot;
  }

  const std::deque<Entry>& entries() const { return entries_; }

 private:
  std::deque<Entry> entries_;
};

}  // namespace framewire
