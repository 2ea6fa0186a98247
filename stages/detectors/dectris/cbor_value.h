// CBOR, read in place by libcbor's streaming decoder. Nothing is allocated, and no string is copied.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

namespace framewire::dectris {

/// One item, in bytes that must outlive it. Asking it for another type gives nothing. What is cut short,
/// malformed or past a limit is an InputError once it is reached.
class CborValue {
 public:
  static constexpr int kMostDepth = 32;
  static constexpr std::size_t kMostItems = 1'000'000;

  CborValue() = default;
  /// The item that `bytes` begin with.
  explicit CborValue(std::span<const std::byte> bytes) : bytes_(bytes) {}

  std::optional<std::uint64_t> whole_number() const;
  /// Of any width, or an integer.
  std::optional<double> number() const;
  std::optional<std::string_view> text() const;
  std::optional<std::span<const std::byte>> byte_string() const;
  std::optional<std::uint64_t> tag() const;
  /// What its tag stands before, or itself if it has none.
  CborValue untagged() const;
  bool is_map() const;

  /// Fills `items` if it is an array of just so many.
  bool unpack(std::span<CborValue> items) const;
  void for_each_item(const std::function<void(CborValue)>& visit) const;
  /// Those of a map whose keys are text.
  void for_each_entry(const std::function<void(std::string_view, CborValue)>& visit) const;

 private:
  std::span<const std::byte> bytes_;
};

}  // namespace framewire::dectris
