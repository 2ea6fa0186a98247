#pragma once

#include <cstdint>
#include <functional>

namespace framewire {

/// The flow graph: frames join with lanes, pass the segments in order, and reach the taps. It carries
/// slot and lane numbers, and leaves what happens at each node to its Driver.
///
/// The graph has no worker threads. The engine's thread lends itself in pump(), which costs far less than
/// waking a worker, and works as well on one core.
class Flow {
 public:
  class Driver {
   public:
    virtual ~Driver() = default;
    virtual void admit(std::uint32_t slot, std::uint32_t lane) noexcept = 0;
    /// Returns whether the segment is done with the frame already. If not, call resume() when it is.
    virtual bool launch(std::size_t segment, std::uint32_t lane) noexcept = 0;
    virtual void deliver(std::uint32_t lane) noexcept = 0;
  };

  /// Builds a graph and calls `body` with it. The graph is for that thread and that call alone.
  static void with_graph(Driver& driver, std::size_t segments, std::uint32_t lanes,
                         const std::function<void(Flow&)>& body);

  virtual ~Flow() = default;
  virtual void offer(std::uint32_t slot) = 0;
  virtual void resume(std::size_t segment, std::uint32_t lane) = 0;
  virtual void return_lane(std::uint32_t lane) = 0;
  /// Runs whatever can run.
  virtual void pump() = 0;
};

}  // namespace framewire
