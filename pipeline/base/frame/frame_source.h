#pragma once

#include <optional>
#include <string>

#include "framewire/device.h"
#include "framewire/step_report.h"
#include "pipeline/base/frame/source_port.h"

namespace framewire {

/// Where a stream's frames come from.
class FrameSource {
 public:
  enum class Ending : std::uint8_t {
    /// There may have been more frames than it knows of.
    unknown,
    /// It may be taken up again: it was cut short, or its peer may not know that it is over.
    unconfirmed,
    confirmed,
  };

  virtual ~FrameSource() = default;

  /// Blocks until the stream is known. Returns nothing if the run is stopped first.
  virtual std::optional<StreamInfo> await_stream() = 0;
  /// Begins to fill `ring` on a thread of its own, and closes `port` when done, stopped or failed.
  virtual void start(const Ring& ring, SourcePort& port) = 0;

  // The engine's thread calls these three, so they must not block.
  virtual void on_slot_free(std::uint32_t slot) = 0;
  virtual void on_frame_done(std::uint64_t /*id*/) {}
  virtual void on_frame_dropped(std::uint64_t /*id*/, const std::string& /*reason*/) {}

  /// Always called, after every sink has finished. On return the ring and the port are no longer used.
  virtual void finish() = 0;
  virtual Ending ending() const { return Ending::confirmed; }
  virtual void describe(StepReport& report) const = 0;
  /// Its `busy_s` so far, asked by the engine's thread while frames flow. A network step posts its own.
  virtual double busy_seconds() const { return 0; }
};

}  // namespace framewire
