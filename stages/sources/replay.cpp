#include "stages/sources/replay.h"

#include "stages/formats/provenance.h"
#include "stages/sources/slot_writer.h"

namespace framewire {
namespace {

class Replay final : public Filler {
 public:
  Replay(FrameFile file, Timeline timeline, Device& device)
      : file_(std::move(file)), timeline_(std::move(timeline)), ids_(timeline_.ids()), device_(device) {}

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
    file_.read(position_, writer_->begin(slot));
    writer_->end(slot, file_.format().bytes());
    return true;
  }

  FrameStamp stamped(FrameStamp frame) override { return file_.provenance().stamped(position_, frame); }
  std::map<std::string, double> summary() const override { return file_.provenance().summary(); }

 private:
  /// In the timeline.
  std::uint64_t id_at(std::uint64_t index) const { return ids_.first + index % ids_.count; }

  FrameFile file_;
  Timeline timeline_;
  Range ids_;
  Device& device_;
  std::unique_ptr<SlotWriter> writer_;
  /// Of the frame that was filled last.
  std::uint64_t position_ = 0;
};

}  // namespace

std::unique_ptr<Filler> make_replay(FrameFile file, Timeline timeline, Device& device) {
  return std::make_unique<Replay>(std::move(file), std::move(timeline), device);
}

}  // namespace framewire
