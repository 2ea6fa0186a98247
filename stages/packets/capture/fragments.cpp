#include "stages/packets/capture/fragments.h"

namespace framewire::packets {

std::optional<Bytes> Fragments::add(const IpPayload& fragment) {
  const Range range{fragment.offset, fragment.bytes.size()};
  if (range.count == 0 || range.end() > UINT16_MAX) return std::nullopt;
  const auto partial = partial_of(fragment);
  if (partial->coverage.room_at(range.first, range.end()) < range.count) {
    const Bytes had = Bytes(partial->bytes).subspan(range.first);
    if (had.size() >= range.count && std::ranges::equal(had.first(range.count), fragment.bytes))
      return std::nullopt;
    // The ID has been used again, and the rest of its last datagram was lost.
    *partial = {std::move(partial->addresses), fragment.id, fragments_};
  }
  partial->bytes.resize(std::max<std::size_t>(partial->bytes.size(), range.end()));
  std::ranges::copy(fragment.bytes, &partial->bytes[range.first]);
  partial->coverage.add(range);
  partial->covered += range.count;
  if (!fragment.has_more) partial->size = range.end();
  if (partial->size != partial->covered || partial->covered != partial->bytes.size()) return std::nullopt;
  whole_ = std::move(partial->bytes);
  partials_.erase(partial);
  return whole_;
}

std::list<Fragments::Partial>::iterator Fragments::partial_of(const IpPayload& fragment) {
  constexpr std::size_t kMostPartials = 256;
  // Well before IPv4's 65,536 IDs come round.
  constexpr std::uint64_t kLongestWait = 16384;
  ++fragments_;
  while (!partials_.empty() &&
         (partials_.size() > kMostPartials || fragments_ - partials_.back().begun_at > kLongestWait))
    partials_.pop_back();
  const auto known = std::ranges::find_if(partials_, [&](const Partial& one) {
    return one.id == fragment.id && std::ranges::equal(one.addresses, fragment.addresses);
  });
  if (known != partials_.end()) return known;
  partials_.push_front({{fragment.addresses.begin(), fragment.addresses.end()}, fragment.id, fragments_});
  return partials_.begin();
}

}  // namespace framewire::packets
