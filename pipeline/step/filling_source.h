#pragma once

#include <memory>
#include <optional>

#include "pipeline/step/step.h"

namespace framewire {

/// A source that makes one frame at a time and may block, as on a disk. One thread calls it.
class Filler {
 public:
  /// IDs that follow each other, and are all of frames or all of one gap.
  struct Stretch {
    std::uint64_t count = UINT64_MAX;
    /// Why they have no frames, or empty.
    std::string gap{};
  };

  virtual ~Filler() = default;

  /// Called once, before any frame.
  virtual void prepare(const Ring& ring) = 0;
  /// Puts the stream's frame number `index` in `slot`. Returns false if there is no such frame.
  /// Only a resumable stream may begin above 0.
  virtual bool fill(std::uint64_t index, std::uint32_t slot) = 0;
  /// Whether `slot` costs that frame no more than its usual one, which is `index` modulo the ring's slots.
  virtual bool suits(std::uint64_t /*index*/, std::uint32_t /*slot*/) const { return true; }

  /// What comes from `index` on. An index is an ID less the stream's first, so it counts gaps too.
  virtual Stretch stretch_at(std::uint64_t /*index*/) const { return {}; }
  /// The stamp of the frame that was just filled. `frame` has its ID, which must stay, and the time now.
  virtual FrameStamp stamped(FrameStamp frame) { return frame; }
  /// For the step's report, after the last frame.
  virtual std::map<std::string, double> summary() const { return {}; }
};

/// Runs `filler` on a thread of its own, for the stream's expected frames if it has such a count, and
/// at `rate` frames a second if given.
std::unique_ptr<Source> make_filling_source(std::string name, StreamInfo stream, std::optional<double> rate,
                                            std::unique_ptr<Filler> filler, const StepContext& context);

}  // namespace framewire
