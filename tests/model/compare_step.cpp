#include "tests/model/compare_step.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "pipeline/base/device/host_memory.h"
#include "pipeline/engine/step/recording_sink.h"
#include "tests/model/chunks_step.h"

namespace framewire::model {
namespace {

class Comparer final : public Recorder {
 public:
  Comparer(const TestPattern& pattern, std::optional<std::uint64_t> slow_frame, bool compressed,
           const Ring& ring, Device& device)
      : pattern_(pattern), slow_frame_(slow_frame), compressed_(compressed), images_(pattern.distinct) {
    if (ring.memory() != Memory::gpu) return;
    fetched_ = device.allocate(ring.frame_bytes(), Memory::pinned, false);
    stream_ = device.make_stream();
  }

  void record(const FrameStamp& frame, const std::byte* data) override {
    if (frame.id != next_id_) throw RunError(fmt::format("frame {} came in place of {}", frame.id, next_id_));
    ++next_id_;
    if (frame.id == slow_frame_) std::this_thread::sleep_for(std::chrono::seconds(1));
    const std::size_t bytes = compressed_ ? frame.bytes : pattern_.format.bytes();
    if (stream_) {
      stream_->copy(fetched_.data(), data, bytes);
      stream_->synchronize();
      data = fetched_.data();
    }
    if (compressed_ ? !std::ranges::equal(std::span(data, bytes), chunk_of(pattern_, frame.id))
                    : std::memcmp(data, expected(frame.id), bytes) != 0)
      throw RunError(fmt::format("frame {} has wrong bytes", frame.id));
  }

  void commit() override {}
  void close(Status /*stream_status*/) override {}

 private:
  const std::byte* expected(std::uint64_t id) {
    Buffer& image = images_[id % images_.size()];
    if (image.data() == nullptr) {
      image = allocate_host(pattern_.format.bytes());
      pattern_.draw(id, image.data());
    }
    pattern_.stamp(id, image.data());
    return image.data();
  }

  TestPattern pattern_;
  std::optional<std::uint64_t> slow_frame_;
  bool compressed_;
  std::vector<Buffer> images_;
  std::uint64_t next_id_ = 0;
  Buffer fetched_;
  std::unique_ptr<Stream> stream_;
};

class Compare final : public SinkType {
 public:
  Compare(TestPattern pattern, std::optional<std::uint64_t> slow_frame)
      : pattern_(std::move(pattern)), slow_frame_(slow_frame) {}

  std::string name() const override { return "compare"; }
  std::string summary() const override { return "Compares frames with a test pattern."; }
  std::vector<Key> keys() const override { return {}; }
  SinkNeeds needs(const StepConfig& /*config*/) const override {
    return {.reads_gpu_memory = true, .codec = std::nullopt};
  }

  std::unique_ptr<Sink> make(const StepConfig& config, const StreamInfo& stream, const Ring& ring,
                             const StepContext& context) const override {
    return make_recording_sink(
        config.name,
        std::make_unique<Comparer>(pattern_, slow_frame_, stream.format.is_compressed(), ring,
                                   context.device),
        context.control);
  }

 private:
  TestPattern pattern_;
  std::optional<std::uint64_t> slow_frame_;
};

}  // namespace

void add_compare(Registry& registry, const TestPattern& pattern, std::optional<std::uint64_t> slow_frame) {
  registry.add(std::make_unique<Compare>(pattern, slow_frame));
}

}  // namespace framewire::model
