// A GPU and workers that do nothing until they are told to.
#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "framewire/device.h"
#include "pipeline/engine/dispatch/workers.h"

namespace framewire::scheduling {

/// Things that happen in order, though at any time.
using Queue = std::deque<std::function<void()>>;

/// Its streams' native() is a Queue.
class Machine final : public Device {
 public:
  std::string name() const override { return "simulated"; }
  Buffer allocate(std::size_t bytes, Memory memory, bool shareable) override;
  std::unique_ptr<Stream> make_stream() override;
  std::unique_ptr<Fence> make_fence() override;
  Gpu* gpu() override { return nullptr; }

  Workers::Factory workers();
  /// Those of streams and of workers that have something to do.
  std::vector<std::shared_ptr<Queue>> busy_queues();
  /// From now on fences throw, as after a fault in a kernel.
  void break_gpu() { broken_ = true; }

 private:
  std::shared_ptr<Queue> make_queue();

  std::vector<std::weak_ptr<Queue>> queues_;
  bool broken_ = false;
};

}  // namespace framewire::scheduling
