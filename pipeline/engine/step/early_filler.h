#pragma once

#include "framewire/source.h"

namespace framewire {

/// A Filler that works on later frames while it waits for the next. It is still called by one thread, and
/// fill() still for each frame in turn: for one that was begun, with the same slot.
class EarlyFiller : public Filler {
 public:
  /// Whether begin() is worth calling.
  virtual bool can_begin() const = 0;
  /// Starts on the frame after the last that was begun or filled, and does not wait for it. Returns false if
  /// that frame must wait for its turn. What is wrong with a frame is thrown by fill().
  virtual bool begin(std::uint64_t index, std::uint32_t slot) = 0;
  /// Whether the oldest frame that was begun has arrived.
  virtual bool is_ready() const = 0;
  /// Gives up those that were begun. Once this returns, nothing writes to the ring.
  virtual void abandon() = 0;
};

}  // namespace framewire
