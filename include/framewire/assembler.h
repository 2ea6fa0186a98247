// A source that cannot wait, and fills its slots out of order: a camera, or a stream of packets.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "framewire/source.h"

namespace framewire {

/// The ring, as an Assembler sees it. Only the assembler's thread may call it, but for wake().
///
/// Frames go on in the order of their IDs, so one that is published waits until all before it are published
/// or dropped. IDs that are left out at the end count as dropped, `missing`.
class Intake {
 public:
  using TimePoint = std::chrono::steady_clock::time_point;

  virtual ~Intake() = default;

  /// A slot's parts may be filled in any order, and by any thread.
  virtual const Ring& ring() const = 0;
  /// Never waits. The slot is the assembler's until it is published or given back.
  virtual std::optional<std::uint32_t> take_slot() = 0;
  virtual void give_back(std::uint32_t slot) = 0;
  // These two return how many of the frames count: none that is past the stream's end, or has been before.
  virtual std::uint64_t publish(const FrameStamp& frame, std::uint32_t slot) = 0;
  /// `reason` is a word such as no_free_slot.
  virtual std::uint64_t drop(Range ids, const std::string& reason) = 0;

  /// Whether the stream has all its frames, or is stopping.
  virtual bool is_over() const = 0;
  /// Call when there is nothing to do. Returns once there may be: a slot is free, `descriptor` can be read,
  /// wake() was called, or the time has come.
  virtual void wait(TimePoint until, int descriptor = -1) = 0;
  virtual void wake() = 0;
};

class Assembler {
 public:
  virtual ~Assembler() = default;
  /// Blocks until the stream is known. Returns nothing if it is over first. Of `intake`, only the last three
  /// members may be used yet.
  virtual std::optional<StreamInfo> await_stream(Intake& intake) = 0;
  /// Makes frames until the intake is over, on a thread of its own. On return no slot may be written any
  /// more.
  virtual void run(Intake& intake) = 0;
  /// Else the instrument was lost, and may have had frames that were never counted.
  virtual bool saw_the_end() const { return true; }
  virtual void describe(StepReport& /*report*/) const {}
};

std::unique_ptr<Source> make_assembling_source(std::string name, std::unique_ptr<Assembler> assembler,
                                               const StepContext& context);

}  // namespace framewire
