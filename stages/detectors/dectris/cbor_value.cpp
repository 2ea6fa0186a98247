#include "stages/detectors/dectris/cbor_value.h"

#include <cbor.h>

#include "framewire/error.h"

namespace framewire::dectris {
namespace {

/// What one call of the decoder reads: a whole number or string, or the beginning of anything longer.
struct CborHead {
  enum class Kind : std::uint8_t { other, whole, real, bytes, text, array, map, pieces, tag, stop };

  Kind kind = Kind::other;
  /// A whole number, a tag, a string's length, or how many items or entries follow.
  std::uint64_t count = 0;
  /// Whether a stop ends them instead.
  bool is_open = false;
  double real = 0;
  const unsigned char* string = nullptr;
};

using CborKind = CborHead::Kind;

// NOLINTBEGIN(*-avoid-c-style-cast): it takes a substituted enumerator for one
template <CborKind kKind>
constexpr auto kNoteCount = [](void* head, auto count) { *static_cast<CborHead*>(head) = {kKind, count}; };
template <CborKind kKind>
constexpr auto kNoteOpen = [](void* head) { *static_cast<CborHead*>(head) = {kKind, 0, true}; };
template <CborKind kKind>
constexpr auto kNoteString = [](void* head, cbor_data string, auto length) {
  *static_cast<CborHead*>(head) = {.kind = kKind, .count = length, .string = string};
};
// NOLINTEND(*-avoid-c-style-cast)
constexpr auto kNoteReal = [](void* head, auto value) {
  *static_cast<CborHead*>(head) = {.kind = CborKind::real, .real = value};
};
constexpr auto kNoteNegative = [](void* head, auto below) {
  kNoteReal(head, -1 - static_cast<double>(below));
};

cbor_callbacks head_callbacks() {
  cbor_callbacks all = cbor_empty_callbacks;
  all.uint8 = kNoteCount<CborKind::whole>;
  all.uint16 = kNoteCount<CborKind::whole>;
  all.uint32 = kNoteCount<CborKind::whole>;
  all.uint64 = kNoteCount<CborKind::whole>;
  all.negint8 = kNoteNegative;
  all.negint16 = kNoteNegative;
  all.negint32 = kNoteNegative;
  all.negint64 = kNoteNegative;
  all.float2 = all.float4 = kNoteReal;
  all.float8 = kNoteReal;
  all.byte_string = kNoteString<CborKind::bytes>;
  all.string = kNoteString<CborKind::text>;
  all.byte_string_start = all.string_start = kNoteOpen<CborKind::pieces>;
  all.array_start = kNoteCount<CborKind::array>;
  all.indef_array_start = kNoteOpen<CborKind::array>;
  all.map_start = kNoteCount<CborKind::map>;
  all.indef_map_start = kNoteOpen<CborKind::map>;
  all.tag = kNoteCount<CborKind::tag>;
  all.indef_break = kNoteOpen<CborKind::stop>;
  return all;
}

class CborCursor {
 public:
  explicit CborCursor(std::span<const std::byte> bytes) : rest_(bytes) {}

  CborValue here() const { return CborValue(rest_); }

  CborHead take_head() {
    static const cbor_callbacks callbacks = head_callbacks();
    if (++items_ > CborValue::kMostItems) throw InputError("it has too many items");
    if (rest_.empty()) throw InputError("it is cut short");
    CborHead head;
    const cbor_decoder_result result =
        ::cbor_stream_decode(reinterpret_cast<cbor_data>(rest_.data()), rest_.size(), &callbacks, &head);
    if (result.status == CBOR_DECODER_ERROR) throw InputError("it is no CBOR");
    if (result.status != CBOR_DECODER_FINISHED || result.read > rest_.size() ||
        (head.string != nullptr && head.count >= result.read))
      throw InputError("it is cut short");
    rest_ = rest_.subspan(result.read);
    return head;
  }

  /// Calls `take` at each item or entry of what begins with `head`. That must move past it.
  template <class Take>
  void for_each_in(const CborHead& head, Take take) {
    if (!head.is_open) {
      for (std::uint64_t i = 0; i < head.count; ++i) take();
      return;
    }
    while (CborCursor(rest_).take_head().kind != CborKind::stop) take();
    take_head();
  }

  CborValue take_value(int depth = 0) {
    if (depth > CborValue::kMostDepth) throw InputError("it is nested too deeply");
    const CborValue value = here();
    const CborHead head = take_head();
    if (head.kind == CborKind::stop) throw InputError("it is no CBOR");
    if (head.kind == CborKind::tag) take_value(depth + 1);
    if (head.kind == CborKind::array || head.kind == CborKind::map || head.kind == CborKind::pieces) {
      for_each_in(head, [&] {
        take_value(depth + 1);
        if (head.kind == CborKind::map) take_value(depth + 1);
      });
    }
    return value;
  }

 private:
  std::span<const std::byte> rest_;
  std::size_t items_ = 0;
};

CborHead head_of(std::span<const std::byte> bytes) {
  return bytes.empty() ? CborHead() : CborCursor(bytes).take_head();
}

}  // namespace

std::optional<std::uint64_t> CborValue::whole_number() const {
  const CborHead head = head_of(bytes_);
  return head.kind == CborKind::whole ? std::optional(head.count) : std::nullopt;
}

std::optional<double> CborValue::number() const {
  const CborHead head = head_of(bytes_);
  if (head.kind == CborKind::whole) return static_cast<double>(head.count);
  return head.kind == CborKind::real ? std::optional(head.real) : std::nullopt;
}

std::optional<std::string_view> CborValue::text() const {
  const CborHead head = head_of(bytes_);
  if (head.kind != CborKind::text) return std::nullopt;
  return std::string_view(reinterpret_cast<const char*>(head.string), head.count);
}

std::optional<std::span<const std::byte>> CborValue::byte_string() const {
  const CborHead head = head_of(bytes_);
  if (head.kind != CborKind::bytes) return std::nullopt;
  return std::as_bytes(std::span(head.string, head.count));
}

std::optional<std::uint64_t> CborValue::tag() const {
  const CborHead head = head_of(bytes_);
  return head.kind == CborKind::tag ? std::optional(head.count) : std::nullopt;
}

CborValue CborValue::untagged() const {
  CborCursor cursor(bytes_);
  return !bytes_.empty() && cursor.take_head().kind == CborKind::tag ? cursor.here() : *this;
}

bool CborValue::is_map() const { return head_of(bytes_).kind == CborKind::map; }

bool CborValue::unpack(std::span<CborValue> items) const {
  std::size_t count = 0;
  for_each_item([&](CborValue item) {
    if (count < items.size()) items[count] = item;
    ++count;
  });
  return count == items.size();
}

void CborValue::for_each_item(const std::function<void(CborValue)>& visit) const {
  if (bytes_.empty()) return;
  CborCursor cursor(bytes_);
  const CborHead head = cursor.take_head();
  if (head.kind == CborKind::array) cursor.for_each_in(head, [&] { visit(cursor.take_value()); });
}

void CborValue::for_each_entry(const std::function<void(std::string_view, CborValue)>& visit) const {
  if (bytes_.empty()) return;
  CborCursor cursor(bytes_);
  const CborHead head = cursor.take_head();
  if (head.kind != CborKind::map) return;
  cursor.for_each_in(head, [&] {
    const auto key = cursor.take_value().text();
    const CborValue value = cursor.take_value();
    if (key) visit(*key, value);
  });
}

}  // namespace framewire::dectris
