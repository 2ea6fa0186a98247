#include "pipeline/transport/protocol/codec.h"

#include <fmt/core.h>

#include <bit>
#include <cstring>
#include <type_traits>

namespace framewire::protocol {
namespace {

static_assert(std::endian::native == std::endian::little,
              "numbers are copied to the wire as they lie in memory");

/// A peer may skip a message whose type has this bit, so that later versions can add some freely.
constexpr std::uint32_t kOptionalType = 0x8000;
constexpr std::size_t kMaxReasonBytes = 2048;

struct MessageHeader {
  std::uint32_t type;
  std::uint32_t body_bytes;
  std::uint64_t epoch;
};
static_assert(sizeof(MessageHeader) == kMessageHeaderBytes);

/// Types whose bytes in memory are their bytes on the wire.
template <class T>
concept Flat = std::has_unique_object_representations_v<T>;

struct Reason {
  std::string& text;
};

// Each message's fields in wire order, once for both directions.
void fields(auto& io, Hello& m) {
  io(m.magic, m.oldest_version, m.newest_version);
  // Whatever follows in a version that we do not speak, the refusal must be able to say so.
  if (m.magic != kMagic || m.oldest_version > kVersion) return;
  io(m.stream_identity, m.first_id, m.expected_frames, m.features, m.timeout_ms, m.window, m.dtype, m.rank,
     m.checksum_kind, m.shape, m.band, m.bands, m.first_row, m.stream_name, m.metadata, m.attributes);
  if ((m.features & kResume) != 0) io(m.sender_instance, m.joint_identity, m.continued);
}
void fields(auto& io, Accept& m) {
  io(m.version, m.checksum_kind, m.features, m.timeout_ms, m.slots, m.holds);
  if ((m.features & kBands) != 0) io(m.joint_identity);
}
void fields(auto& io, Refuse& m) { io(m.code, Reason{m.reason}); }
void fields(auto& io, Credits& m) { io(m.credits); }
void fields(auto& io, Ack& m) { io(m.ids); }
void fields(auto& io, Gap& m) { io(m.ids, Reason{m.reason}); }
void fields(auto& io, Heartbeat& m) { io(m.credits_used); }
void fields(auto& /*io*/, Stop& /*m*/) {}
void fields(auto& io, End& m) {
  io(m.credits_used, m.offered, m.dropped, m.resent, m.status, Reason{m.reason});
}
void fields(auto& io, Totals& m) { io(m.completed, m.dropped, m.duplicates); }
void fields(auto& io, Abort& m) { io(Reason{m.reason}); }
void fields(auto& io, Resend& m) { io(m.id); }
void fields(auto& io, ReturnCredits& m) { io(m.numbers); }
void fields(auto& io, Challenge& m) { io(m.nonce); }
void fields(auto& io, Proof& m) { io(m.mac); }
void fields(auto& io, Settled& m) { io(m.ids, Reason{m.reason}); }
void fields(auto& io, Floor& m) { io(m.id, m.next_id, m.below.completed, m.below.dropped); }
void fields(auto& io, Bye& m) { io(m.may_return); }
void fields(auto& io, Account& m) { io(m.next_id, m.unsent.completed, m.unsent.dropped); }
void fields(auto& io, Doubts& m) { io(m.under_way, m.unlisted, m.doubt); }
void fields(auto& io, Lost& m) { io(Reason{m.reason}); }
void fields(auto& io, Attribute& m) { io(m.name, m.piece); }
void fields(auto& io, Declaration& m) { io(m.is_column, m.dtype, m.length, m.name, m.unit); }
void fields(auto& io, Fields& m) { io(m.credit, m.values, m.checksum); }
void fields(auto& io, Identity& m) { io(m.id, m.addresses); }
void fields(auto& /*io*/, Join& /*m*/) {}
void fields(auto& io, Landed& m) { io(m.credit); }

constexpr std::size_t kTypes = std::variant_size_v<Body>;

std::uint32_t type_of(const Body& body) {
  return static_cast<std::uint32_t>(body.index() + 1) |
         (std::holds_alternative<Attribute>(body) || std::holds_alternative<Declaration>(body) ? kOptionalType
                                                                                               : 0);
}

class Writer {
 public:
  explicit Writer(std::vector<std::byte>& bytes) : bytes_(bytes) {}
  void operator()(const auto&... values) { (put(values), ...); }

 private:
  void put_bytes(const void* data, std::size_t size) {
    bytes_.resize(bytes_.size() + size);
    if (size > 0) std::memcpy(bytes_.data() + bytes_.size() - size, data, size);
  }
  void put(const Flat auto& value) { put_bytes(&value, sizeof value); }
  void put(const Reason& reason) { put(reason.text.substr(0, kMaxReasonBytes)); }
  void put(const std::string& text) {
    put(static_cast<std::uint16_t>(text.size()));
    put_bytes(text.data(), text.size());
  }
  template <class Value>
  void put(const std::map<std::string, Value>& map) {
    put(static_cast<std::uint16_t>(map.size()));
    for (const auto& [key, value] : map) (*this)(key, value);
  }
  template <Flat Item>
  void put(const std::vector<Item>& items) {
    put(static_cast<std::uint64_t>(items.size()));
    put_bytes(items.data(), items.size() * sizeof(Item));
  }

  std::vector<std::byte>& bytes_;
};

class Reader {
 public:
  explicit Reader(std::span<const std::byte> bytes) : bytes_(bytes) {}
  void operator()(auto&&... values) { (get(values), ...); }

 private:
  std::span<const std::byte> take(std::uint64_t count, std::size_t size) {
    if (count > bytes_.size() / size) throw Violation("a message is shorter than its fields");
    const auto taken = bytes_.first(count * size);
    bytes_ = bytes_.subspan(taken.size());
    return taken;
  }
  void get(Flat auto& value) { std::memcpy(&value, take(1, sizeof value).data(), sizeof value); }
  void get(Reason& reason) { get(reason.text); }
  void get(std::string& text) {
    std::uint16_t size = 0;
    get(size);
    text.assign(reinterpret_cast<const char*>(take(size, 1).data()), size);
  }
  template <class Value>
  void get(std::map<std::string, Value>& map) {
    std::uint16_t count = 0;
    for (get(count); count > 0; --count) {
      std::string key;
      get(key);
      get(map[key]);
    }
  }
  template <Flat Item>
  void get(std::vector<Item>& items) {
    std::uint64_t count = 0;
    get(count);
    const auto taken = take(count, sizeof(Item));
    items.resize(count);
    if (count > 0) std::memcpy(items.data(), taken.data(), taken.size());
  }

  std::span<const std::byte> bytes_;
};

template <std::size_t... Index>
Body empty_body(std::size_t index, std::index_sequence<Index...> /*all*/) {
  Body body;
  ((index == Index ? static_cast<void>(body.emplace<Index>()) : void()), ...);
  return body;
}

}  // namespace

void encode(const Message& message, std::vector<std::byte>& bytes) {
  const std::size_t start = bytes.size();
  bytes.resize(start + sizeof(MessageHeader));
  Writer writer(bytes);
  // The field lists serve the reader too, so they take no const; the writer changes nothing.
  std::visit([&](auto& body) { fields(writer, body); }, const_cast<Body&>(message.body));
  const MessageHeader header{type_of(message.body),
                             static_cast<std::uint32_t>(bytes.size() - start - sizeof header), message.epoch};
  std::memcpy(bytes.data() + start, &header, sizeof header);
}

void Decoder::feed(std::span<const std::byte> bytes) {
  bytes_.erase(bytes_.begin(), bytes_.begin() + static_cast<std::ptrdiff_t>(std::exchange(consumed_, 0)));
  bytes_.insert(bytes_.end(), bytes.begin(), bytes.end());
}

std::optional<Message> Decoder::next() {
  while (bytes_.size() - consumed_ >= sizeof(MessageHeader)) {
    MessageHeader header{};
    std::memcpy(&header, bytes_.data() + consumed_, sizeof header);
    Body body = empty_body((header.type & ~kOptionalType) - 1, std::make_index_sequence<kTypes>());
    const bool known = type_of(body) == header.type;
    if (!known && (header.type & kOptionalType) == 0) {
      throw Violation(fmt::format("the message type {} is unknown", header.type));
    }
    if (header.body_bytes > kMaxBodyBytes) {
      throw Violation(
          fmt::format("a message of {} bytes is over the limit of {}", header.body_bytes, kMaxBodyBytes));
    }
    const auto rest = std::span(bytes_).subspan(consumed_ + sizeof header);
    if (rest.size() < header.body_bytes) break;
    consumed_ += sizeof header + header.body_bytes;
    if (!known) continue;
    // Bytes past the known fields are left unread: later versions may add fields there.
    Message message{header.epoch, std::move(body)};
    Reader reader(rest.first(header.body_bytes));
    std::visit([&](auto& body) { fields(reader, body); }, message.body);
    return message;
  }
  return std::nullopt;
}

}  // namespace framewire::protocol
