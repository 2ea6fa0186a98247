// What the three links share for making a connection.
#pragma once

#include <memory>
#include <optional>

#include "pipeline/core/run_control.h"
#include "pipeline/link/link.h"

namespace framewire {

/// The first bytes on every connection, from the side that made it.
struct Greeting {
  static constexpr std::uint32_t kMagic = 0x4b4c5746;  // "FWLK"
  static constexpr std::uint16_t kVersion = 1;

  std::uint32_t magic = kMagic;
  std::uint16_t version = kVersion;
  LinkRole role = LinkRole::sender;
  std::uint8_t reserved = 0;
  // TCP only: which connection of how many for frames (0 is control), and of which link.
  std::uint16_t index = 0;
  std::uint16_t connections = 0;
  std::uint32_t reserved2 = 0;
  std::uint64_t link_id = 0;

  /// Why a peer that greets us so is of no use to a node of `our_role`, if it is not.
  std::optional<std::string> objection(LinkRole our_role) const;
};
static_assert(sizeof(Greeting) == 24);

/// Nobody answers there yet. It is worth trying again.
class Unreachable : public RunError {
 public:
  using RunError::RunError;
};

/// Bounds one attempt to connect.
class Patience {
 public:
  Patience(TimePoint deadline, const RunControl& control, Waker& waker)
      : deadline_(deadline), control_(control), waker_(waker) {}

  /// Blocks until `fd` is ready. Throws Unreachable at the deadline, or when the stream is stopping.
  void await(int fd, short events) const;
  int milliseconds_left() const;

 private:
  TimePoint deadline_;
  const RunControl& control_;
  Waker& waker_;
};

/// Waits for peers without blocking. A peer that misbehaves is logged and turned away.
class Listener {
 public:
  virtual ~Listener() = default;
  /// A link, if one is ready.
  virtual std::unique_ptr<Link> poll() = 0;
  virtual void plan_sleep(SleepPlan& plan) = 0;
};

}  // namespace framewire
