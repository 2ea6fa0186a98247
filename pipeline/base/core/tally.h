#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

namespace framewire {

/// How many frames were completed, and how many dropped for which reason.
struct Tally {
  std::uint64_t completed = 0;
  std::map<std::string, std::uint64_t> dropped;

  /// With an empty `reason`, the frames were completed.
  void add(const std::string& reason, std::uint64_t frames);
  void add(const Tally& other);
  std::uint64_t total() const;
  std::uint64_t of(const std::string& reason) const;
  /// Those that were completed, here or by being withheld.
  std::uint64_t completions() const;

  bool operator==(const Tally&) const = default;
};

/// Why a frame that was completed did not reach some sink. They cross a link as the reasons of gaps.
inline constexpr const char* kVetoed = "vetoed";
inline constexpr const char* kSummed = "summed";
inline bool is_withheld(const std::string& reason) { return reason == kVetoed || reason == kSummed; }

// Why the engine drops a frame. docs/report.md explains them.
inline constexpr const char* kReceiverFull = "receiver_full";
inline constexpr const char* kReceiverLost = "receiver_lost";
inline constexpr const char* kNoFreeSlot = "no_free_slot";
inline constexpr const char* kLate = "late";
inline constexpr const char* kIncomplete = "incomplete";
inline constexpr const char* kMissing = "missing";
inline constexpr const char* kStreamFailed = "stream_failed";

/// `reason` if it is a short word of a-z, 0-9 and _, and else "other". Reasons may be a peer's text.
std::string plain_reason(const std::string& reason);

/// The entry for `reason`. Once there are many, new reasons share the entry "other".
template <class Value>
Value& entry_for_reason(std::map<std::string, Value>& entries, const std::string& reason) {
  constexpr std::size_t kMaxReasons = 32;
  if (const auto known = entries.find(reason); known != entries.end()) return known->second;
  return entries[entries.size() < kMaxReasons ? plain_reason(reason) : "other"];
}

}  // namespace framewire
