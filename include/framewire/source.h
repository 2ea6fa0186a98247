// A step that frames come from.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "framewire/step.h"

namespace framewire {

class FrameSource;

/// A source as it runs. make_filling_source() and make_assembling_source() make one.
class Source {
 public:
  explicit Source(std::unique_ptr<FrameSource> running);
  ~Source();
  FrameSource& running() const { return *running_; }

 private:
  std::unique_ptr<FrameSource> running_;
};

class SourceType : public StepType {
 public:
  /// `with_steps`: on the GPU if that is where its frames are used.
  enum class Placement : std::uint8_t { host, gpu, with_steps };

  /// Where a service's next stream comes from.
  enum class Supply : std::uint8_t {
    from_a_peer,
    /// Each stream has new frames, as a camera's has.
    begins_again,
    /// The service ends with its first stream.
    only_one,
    /// Another stream would repeat the frames, so the service idles after one that has a known length.
    plays_once,
  };

  Role role() const final { return Role::source; }

  virtual Supply supply(const StepConfig& /*config*/) const { return Supply::plays_once; }
  /// The format of its frames, unless only a peer can tell.
  virtual std::optional<FrameFormat> format(const StepConfig& config) const = 0;
  /// Its stream's attributes, as far as they are known before any peer has spoken.
  virtual TextMap attributes(const StepConfig& /*config*/) const { return {}; }
  /// Its fields, unless only a peer or a device can tell.
  virtual std::optional<std::vector<Field>> fields(const StepConfig& /*config*/) const {
    return std::nullopt;
  }
  /// Once a peer has: `merged` has those, and then the rest of `received`.
  virtual void finish_attributes(TextMap& /*merged*/, const TextMap& /*received*/) const {}
  virtual Placement placement(const StepConfig& config) const = 0;
  virtual std::uint32_t slots(const StepConfig& config, const RingRequest& request) const = 0;
  virtual Staging staging(const StepConfig& /*config*/) const { return Staging::never; }
  virtual std::unique_ptr<Source> make(const StepConfig& config, const StepContext& context) const = 0;
};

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
  /// The stamp of the frame that was just filled, with the stream's fields. `frame` has its ID, which must
  /// stay, and the time now.
  virtual FrameStamp stamped(FrameStamp frame) { return frame; }
  /// For the step's report, after the last frame.
  virtual std::map<std::string, double> summary() const { return {}; }
};

/// Runs `filler` on a thread of its own, for the stream's expected frames if it has such a count, and
/// at `rate` frames a second if given.
std::unique_ptr<Source> make_filling_source(std::string name, StreamInfo stream, std::optional<double> rate,
                                            std::unique_ptr<Filler> filler, const StepContext& context);

}  // namespace framewire
