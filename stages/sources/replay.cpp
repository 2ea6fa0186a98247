#include "stages/sources/replay.h"

#include "stages/codecs/bitshuffle.h"
#include "stages/formats/provenance.h"
#include "stages/sources/slot_writer.h"

namespace framewire {
namespace {

class Replay final : public Filler {
 public:
  Replay(FrameFile file, Timeline timeline, Codec codec, Device& device)
      : file_(std::move(file)), timeline_(std::move(timeline)), ids_(timeline_.ids()), device_(device) {
    if (codec != Codec::none) encoder_.emplace(size_of(file_.format().dtype));
  }

  void prepare(const Ring& ring) override { writer_ = std::make_unique<SlotWriter>(ring, device_); }

  Stretch stretch_at(std::uint64_t index) const override {
    if (timeline_.runs().size() == 1 && timeline_.runs().front().reason == 0) return {};
    const Timeline::Run& run = timeline_.run_with(id_at(index));
    return {run.ids.end() - id_at(index), timeline_.reason_of(run)};
  }

  bool fill(std::uint64_t index, std::uint32_t slot) override {
    const std::uint64_t id = id_at(index);
    const Timeline::Run& run = timeline_.run_with(id);
    position_ = run.position + id - run.ids.first;
    if (encoder_) {
      chunk_bytes_ = read_chunk(writer_->begin(slot));
      return true;
    }
    file_.read(position_, writer_->begin(slot));
    writer_->end(slot, file_.format().bytes());
    return true;
  }

  FrameStamp stamped(FrameStamp frame) override {
    frame.bytes = static_cast<std::uint32_t>(chunk_bytes_);
    return file_.provenance().stamped(position_, std::move(frame));
  }
  std::map<std::string, double> summary() const override { return file_.provenance().summary(); }

 private:
  std::size_t read_chunk(std::byte* slot) {
    const std::size_t stored = file_.read_chunk(position_, {slot, file_.format().with(Codec::bslz4).bytes()});
    if (stored > 0) return stored;
    // This one is stored in another way than the first.
    pixels_.resize(file_.format().bytes());
    file_.read(position_, pixels_.data());
    return encoder_.value().encode(pixels_, slot);
  }

  /// In the timeline.
  std::uint64_t id_at(std::uint64_t index) const { return ids_.first + index % ids_.count; }

  FrameFile file_;
  Timeline timeline_;
  Range ids_;
  Device& device_;
  std::unique_ptr<SlotWriter> writer_;
  /// Of the frame that was filled last.
  std::uint64_t position_ = 0;
  std::size_t chunk_bytes_ = 0;
  /// If its frames are compressed.
  std::optional<Bslz4Encoder> encoder_;
  std::vector<std::byte> pixels_;
};

}  // namespace

std::unique_ptr<Filler> make_replay(FrameFile file, Timeline timeline, Codec codec, Device& device) {
  return std::make_unique<Replay>(std::move(file), std::move(timeline), codec, device);
}

}  // namespace framewire
