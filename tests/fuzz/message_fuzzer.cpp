// A peer's bytes, through the decoder and into each of the state machines that read them.
#include <cstdlib>

#include "pipeline/transport/protocol/codec.h"
#include "pipeline/transport/protocol/collector.h"
#include "pipeline/transport/protocol/distributor.h"
#include "pipeline/transport/protocol/handshake.h"
#include "tests/fuzz/fuzzer.h"

namespace framewire {
namespace {

using namespace protocol;
using namespace std::chrono_literals;

constexpr std::uint64_t kEpoch = 1;

std::vector<Body> decode_all(std::span<const std::byte> bytes) {
  Decoder decoder;
  decoder.feed(bytes);
  std::vector<Body> bodies;
  try {
    while (auto message = decoder.next()) bodies.push_back(std::move(message->body));
  } catch (const Violation&) {
    return bodies;
  }
  return bodies;
}

/// Whatever is read can be written, and reads the same again.
void check_round_trip(const Body& body) {
  std::vector<std::byte> once;
  std::vector<std::byte> twice;
  encode({kEpoch, body}, once);
  encode({kEpoch, decode_all(once).at(0)}, twice);
  if (once != twice) std::abort();
}

StreamInfo tiny_stream(std::uint32_t features) {
  StreamInfo stream{
      .format = {{2, 3}, DType::u8, (features & kCompressed) != 0 ? Codec::bslz4 : Codec::none}};
  if ((features & kTables) != 0) stream.format = FrameFormat::of_table({{"b"}}, 2);
  if ((features & kFields) != 0) stream.fields = {{"a"}};
  return stream;
}

void feed_listener(const std::vector<Body>& bodies, bool with_token) {
  Handshake handshake(with_token ? std::optional(Token("sixteen bytes or more")) : std::nullopt, false, true);
  for (const Body& body : bodies) handshake.on_message({kEpoch, body});
  if (with_token && handshake.done()) std::abort();
  if (const auto& hello = handshake.hello(); hello && handshake.done()) {
    make_frame_collector(1s)->judge(*hello, {});
    make_band_collector({3, std::nullopt, 1s}, 1s)->judge(*hello, {});
  }
}

void feed_sender(const std::vector<Body>& bodies, std::uint32_t features) {
  Distributor distributor(
      tiny_stream(features),
      {1, 4, 8, OnFull::drop_oldest, (features & kChecksums) != 0 ? Checksums::offered : Checksums::off,
       (features & kBands) != 0 ? std::optional(Band{}) : std::nullopt, 1s});
  SenderMachine& machine = distributor.connect(0, kEpoch, {});
  distributor.on_attached(0);
  TimePoint now;
  std::uint32_t next = 0;
  for (const Body& body : bodies) {
    machine.on_message({kEpoch, body}, now += 20ms);
    next < 12 ? distributor.offer({next, 0, {0.5}, 6}, next) : distributor.end({});
    ++next;
    distributor.advance(now);
    for (const auto& write : std::exchange(machine.writes(), {})) machine.on_written(write.header.credit);
  }
  machine.lose({});
  distributor.disconnect(0);
  if (distributor.settlements().size() > next) std::abort();
}

void feed_receiver(const std::vector<Body>& bodies, std::uint32_t features) {
  const bool bands = (features & kBands) != 0;
  const auto collector = bands ? make_band_collector({2, std::nullopt, 50ms}, 1s) : make_frame_collector(1s);
  std::vector<ReceiverMachine*> machines;
  for (std::size_t band = 0; band < collector->senders().size(); ++band) {
    Hello hello = hello_for(tiny_stream(features));
    hello.features |= features % 8;
    hello.checksum_kind = ChecksumKind::xxh64;
    hello.band = static_cast<std::uint16_t>(band);
    hello.bands = 0;
    machines.push_back(&collector->connect(band, hello, kEpoch, {}));
  }
  TimePoint now;
  collector->advance(now);
  collector->start(3, 0, {});
  for (std::size_t band = 0; band < machines.size(); ++band) collector->on_attached(band);
  std::size_t speaker = 0;
  for (const Body& body : bodies) {
    collector->advance(now += 20ms);
    // Messages that no sender sends stand for a frame, and for the other band's turn.
    if (const auto* frame = std::get_if<Totals>(&body)) {
      machines[speaker]->on_frame({kEpoch, frame->completed, frame->dropped, 0, 0, 6}, frame->duplicates != 1,
                                  now);
    } else if (std::holds_alternative<Stop>(body)) {
      speaker = (speaker + 1) % machines.size();
    } else {
      machines[speaker]->on_message({kEpoch, body}, now);
    }
    for (const auto& arrival : std::exchange(collector->actions(), {}).arrivals) {
      collector->on_slot_free(arrival.slot);
      collector->on_frame_done(arrival.frame.id, "", now);
    }
    if (const auto& outcome = collector->outcome()) collector->conclude(*outcome, now);
  }
}

void fuzz_messages(std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  const auto choice = static_cast<std::uint32_t>(bytes.front());
  const std::vector<Body> bodies = decode_all(bytes.subspan(1));
  std::ranges::for_each(bodies, check_round_trip);
  try {
    // Two bits choose the role, and the rest are features.
    const std::uint32_t role = choice / 8 % 4;
    if (role == 0) feed_listener(bodies, choice % 2 == 1);
    if (role == 1) feed_sender(bodies, choice);
    if (role == 2) feed_receiver(bodies, choice);
  } catch (const RunError&) {
    return;
  } catch (const InputError&) {
    return;
  }
}

}  // namespace
}  // namespace framewire

FRAMEWIRE_FUZZ(fuzz_messages)
