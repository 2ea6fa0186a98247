#pragma once

#include <cstdint>
#include <functional>

#include "pipeline/engine/plan/plan.h"

namespace framewire {

/// The oneTBB flow graph, in the plan's shape: a frame joins with a lane, and goes to each segment and tap
/// when those that it waits for are done. Every edge carries every frame, in the order that they came,
/// whether or not a gate has let it on. What happens at a node is left to the Driver.
///
/// This graph has no workers. The engine's thread lends itself in pump(), which costs far less than waking
/// one.
class Flow {
 public:
  /// What the edges carry.
  struct Ticket {
    std::uint32_t lane = 0;
    /// Counts the frames that have had a lane.
    std::uint64_t number = 0;
  };

  class Driver {
   public:
    virtual ~Driver() = default;
    virtual Ticket admit(std::uint32_t slot, std::uint32_t lane) noexcept = 0;
    /// Returns whether the segment is done with the frame already. If not, call resume() when it is: in the
    /// frames' order, unless it runs on the workers.
    virtual bool enter(std::size_t segment, Ticket ticket) noexcept = 0;
    virtual void leave(std::size_t segment, Ticket ticket) noexcept = 0;
    virtual void deliver(std::size_t tap, Ticket ticket) noexcept = 0;
  };

  /// Builds a graph and calls `body` with it. The graph is for that thread and that call alone.
  static void with_graph(const Plan& plan, Driver& driver, const std::function<void(Flow&)>& body);

  virtual ~Flow() = default;

  virtual void offer(std::uint32_t slot) = 0;
  virtual void resume(std::size_t segment, Ticket ticket) = 0;
  virtual void return_lane(std::uint32_t lane) = 0;
  /// Runs whatever can run.
  virtual void pump() = 0;
};

}  // namespace framewire
