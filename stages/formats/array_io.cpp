#include "stages/formats/array_io.h"

#include <cstring>

#include "pipeline/base/core/limits.h"
#include "stages/formats/fetch.h"

namespace framewire {
namespace {

template <class Word, class Swap>
void swap_words(std::span<std::byte> bytes, Swap swap) {
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(Word)) {
    Word word = 0;
    std::memcpy(&word, &bytes[at], sizeof word);
    word = swap(word);
    std::memcpy(&bytes[at], &word, sizeof word);
  }
}

class NoFrames final : public ArrayReader {
 public:
  void read(std::uint64_t /*offset*/, std::span<std::byte> /*bytes*/) override {
    throw InputError(shortfall);
  }
};

class WideningReader final : public ArrayReader {
 public:
  WideningReader(std::unique_ptr<ArrayReader> stored, Widening how)
      : stored_(std::move(stored)), how_(std::move(how)) {
    dtype = how_.dtype;
    granule_bytes = how_.granule;
    warning = stored_->warning;
  }

  void read(std::uint64_t offset, std::span<std::byte> bytes) override {
    const std::size_t step = round_up(256 * kKiB, granule_bytes);
    for (std::size_t at = 0; at < bytes.size(); at += step) {
      const auto wide = bytes.subspan(at, std::min(step, bytes.size() - at));
      piece_.resize(wide.size() / granule_bytes * how_.stored_granule);
      stored_->read((offset + at) / granule_bytes * how_.stored_granule, piece_);
      how_.widen(piece_, wide);
    }
  }

  bool locate(Range bytes, Fetch& fetch) override {
    const std::size_t step = round_up(kMiB, granule_bytes);
    for (std::size_t at = 0; at < bytes.count; at += step) {
      const std::size_t count = std::min(step, bytes.count - at);
      Fetch piece;
      if (!stored_->locate({(bytes.first + at) / granule_bytes * how_.stored_granule,
                            count / granule_bytes * how_.stored_granule},
                           piece))
        return false;
      fetch.add_converted(std::move(piece), count, [widen = how_.widen, count](auto stored, std::byte* to) {
        widen(stored, {to, count});
      });
    }
    return true;
  }

 private:
  std::unique_ptr<ArrayReader> stored_;
  Widening how_;
  std::vector<std::byte> piece_;
};

}  // namespace

Shape ArrayFacts::usual_frame() const {
  return stated_frame.value_or(shape.size() <= 2 ? shape : Shape(shape.begin() + 1, shape.end()));
}

std::uint64_t ArrayFacts::bytes() const { return element_count({element_count(shape), size_of(dtype)}); }

std::unique_ptr<ArrayReader> no_frames(std::string shortfall) {
  auto none = std::make_unique<NoFrames>();
  none->shape = {0};
  none->shortfall = std::move(shortfall);
  return none;
}

void swap_byte_order(std::span<std::byte> bytes, DType dtype) {
  const std::size_t size = traits_of(dtype).component_bytes;
  if (size == 2) swap_words<std::uint16_t>(bytes, [](auto word) { return __builtin_bswap16(word); });
  if (size == 4) swap_words<std::uint32_t>(bytes, [](auto word) { return __builtin_bswap32(word); });
  if (size == 8) swap_words<std::uint64_t>(bytes, [](auto word) { return __builtin_bswap64(word); });
}

std::unique_ptr<ArrayReader> read_widened(std::unique_ptr<ArrayReader> stored, Shape shape, Widening how) {
  auto reader = std::make_unique<WideningReader>(std::move(stored), std::move(how));
  reader->shape = std::move(shape);
  return reader;
}

}  // namespace framewire
