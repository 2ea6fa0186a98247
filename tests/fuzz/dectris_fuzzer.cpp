// A DECTRIS detector's messages, from the parser to frames. The first byte chooses the protocol. Each part
// then has two bytes before it: its length, doubled, plus 1 if its message has another.
#include <cstdlib>

#include "framewire/error.h"
#include "framewire/log.h"
#include "stages/codecs/bitshuffle.h"
#include "stages/detectors/dectris/first_images.h"
#include "stages/detectors/dectris/frame_maker.h"
#include "stages/detectors/dectris/image_order.h"
#include "stages/detectors/dectris/series_facts.h"
#include "tests/fuzz/fuzzer.h"

namespace framewire {
namespace {

std::deque<dectris::Message> parse_dectris(dectris::Parser& parser, std::span<const std::byte> bytes) {
  std::deque<dectris::Message> messages;
  while (bytes.size() >= 2) {
    const auto word = static_cast<std::size_t>(bytes[0]) | static_cast<std::size_t>(bytes[1]) << 8;
    const auto part = bytes.subspan(2, std::min(word / 2, bytes.size() - 2));
    bytes = bytes.subspan(2 + part.size());
    // Memory of its own, so that a read past its end is seen.
    const auto own = std::make_shared<std::vector<std::byte>>(part.begin(), part.end());
    parser.take({*own, word % 2 == 0, own}, messages);
  }
  return messages;
}

/// Whether it became a frame. One that stays compressed must decode.
bool make_dectris_frame(dectris::FrameMaker& maker, const dectris::Image& image) {
  const FrameFormat& format = maker.format();
  std::vector<std::byte> slot(format.bytes());
  try {
    slot.resize(maker.fill(image, slot.data()));
  } catch (const InputError&) {
    return false;
  }
  std::vector<std::byte> plain(format.with(Codec::none).bytes());
  try {
    if (format.is_compressed()) decode_bslz4(slot, size_of(format.dtype), plain);
  } catch (const InputError&) {
    std::abort();
  }
  return true;
}

/// Each number must be passed on or given up once, and in order.
void settle_dectris(dectris::ImageOrder& order, dectris::FrameMaker& maker, dectris::Stamper& stamper) {
  std::uint64_t next_id = 0;
  const auto settle = [&](Range ids) {
    if (ids.first != next_id || ids.count == 0) std::abort();
    next_id = ids.end();
  };
  for (FrameStamp frame; order.next() != nullptr || order.is_held_up();) {
    if (order.is_held_up()) {
      settle(order.give_up().ids);
    } else if (make_dectris_frame(maker, order.next()->image)) {
      stamper.stamp(*order.next(), frame);
      settle({*order.next()->image.id, 1});
      order.pass();
    } else {
      order.refuse();
    }
  }
  while (const auto gap = order.give_up_rest()) settle(gap->ids);
}

void fuzz_dectris(std::span<const std::byte> bytes) try {
  using namespace dectris;
  if (bytes.empty()) return;
  log::set_level(log::Level::error);
  const auto parser =
      static_cast<unsigned>(bytes[0]) % 2 == 0 ? make_stream2_parser() : make_stream1_parser();
  Message start{.series = SeriesName(), .setup = std::make_unique<Setup>()};
  FirstImages first;
  ImageOrder order(4);
  for (Message& message : parse_dectris(*parser, bytes.subspan(1))) {
    if (!message.fault.empty()) {
      if (message.image.id) order.note_damaged(*message.image.id);
    } else if (message.kind == Message::Kind::start) {
      start = std::move(message);
    } else if (message.kind == Message::Kind::image) {
      first.add(std::move(message));
    }
  }
  const Setup& setup = *start.setup;
  if (first.empty()) return static_cast<void>(announced_planes(&setup, std::nullopt));
  FrameMaker maker(first.planes(&setup, std::nullopt), true);
  Stamper stamper(setup);
  StreamInfo stream{.format = maker.format()};
  describe_series("dectris", *start.series, setup, maker.planes(), stream);
  order.set_series(setup.images, first.are_convincing(&setup));
  for (Message& image : first.take()) order.add(std::move(image));
  settle_dectris(order, maker, stamper);
} catch (const InputError&) {
  return;
}

}  // namespace
}  // namespace framewire

FRAMEWIRE_FUZZ(fuzz_dectris)
