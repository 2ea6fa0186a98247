#include "tests/model/chunks_step.h"

#include <algorithm>
#include <array>

#include "framewire/keys.h"
#include "stages/codecs/bitshuffle.h"
#include "stages/sources/local_source.h"

namespace framewire::model {
namespace {

class ChunkFiller final : public Filler {
 public:
  ChunkFiller(TestPattern pattern, Device& device) : pattern_(std::move(pattern)), device_(device) {}

  void prepare(const Ring& ring) override { ring_ = &ring; }

  bool fill(std::uint64_t index, std::uint32_t slot) override {
    chunk_ = chunk_of(pattern_, index);
    device_.copy_now(ring_->slot(slot), chunk_.data(), chunk_.size());
    return true;
  }

  FrameStamp stamped(FrameStamp frame) override {
    frame.bytes = static_cast<std::uint32_t>(chunk_.size());
    return frame;
  }

 private:
  TestPattern pattern_;
  Device& device_;
  const Ring* ring_ = nullptr;
  std::vector<std::byte> chunk_;
};

class Chunks final : public LocalSourceType {
 public:
  explicit Chunks(TestPattern pattern) : pattern_(std::move(pattern)) {}

  std::string name() const override { return "chunks"; }
  std::string summary() const override { return "Compressed frames of many lengths."; }
  std::vector<Key> keys() const override {
    return with_shared_keys({{"frames", kinds::integer(0), "How many."}});
  }
  std::optional<FrameFormat> format(const StepConfig& /*config*/) const override {
    return pattern_.format.with(Codec::bslz4);
  }

  std::unique_ptr<Source> make(const StepConfig& config, const StepContext& context) const override {
    const StreamInfo stream =
        stream_for(config, pattern_.format.with(Codec::bslz4), config.options.find<std::int64_t>("frames"));
    return make_filling_source(config.name, stream, config.options.find<double>("rate"),
                               std::make_unique<ChunkFiller>(pattern_, context.device), context);
  }

 private:
  TestPattern pattern_;
};

}  // namespace

std::vector<std::byte> array_for_chunk(const TestPattern& pattern, std::uint64_t id) {
  std::vector<std::byte> array(pattern.format.bytes());
  pattern.draw(id, array.data());
  pattern.stamp(id, array.data());
  const std::array<std::size_t, 4> kept{array.size(), 16, array.size() / 3, array.size() / 5};
  std::ranges::fill(std::span(array).subspan(kept.at(id % kept.size())), std::byte{0});
  return array;
}

std::vector<std::byte> chunk_of(const TestPattern& pattern, std::uint64_t id) {
  std::vector<std::byte> chunk(pattern.format.with(Codec::bslz4).bytes());
  chunk.resize(
      Bslz4Encoder(size_of(pattern.format.dtype)).encode(array_for_chunk(pattern, id), chunk.data()));
  return chunk;
}

void add_chunks(Registry& registry, const TestPattern& pattern) {
  registry.add(std::make_unique<Chunks>(pattern));
}

}  // namespace framewire::model
