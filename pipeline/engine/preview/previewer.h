#pragma once

#include <thread>

#include "pipeline/engine/preview/photographer.h"
#include "pipeline/engine/preview/preview_desk.h"

namespace framewire {

/// Fills a desk's orders from one stream, on a thread of its own and a frame at a time.
///
/// The engine offers it frames whose transforms are done, and never waits for it. The engine's thread calls
/// no CUDA for it either, and so stays free to ring doorbells.
class Previewer {
 public:
  /// `give_back` is called on the previewer's thread, once for each frame that it has borrowed.
  Previewer(PreviewDesk& desk, const Assembly& assembly, Device& device, std::function<void()> give_back);
  Previewer(const Previewer&) = delete;
  Previewer& operator=(const Previewer&) = delete;
  ~Previewer();

  bool wants_frame() const { return desk_.has_orders() && !busy_; }
  /// Call only if wants_frame(). Returns the plan's value that it will read, if the frame suits an order.
  std::optional<std::size_t> borrow(const FrameStamp& frame, FramePlace place,
                                    const std::function<bool(std::size_t step)>& has_output);

 private:
  struct Sitting {
    PictureView view;
    std::size_t step = 0;
    FrameStamp frame;
    FramePlace place;
    TimePoint start;
  };

  void run();
  /// Returns how long it had the frame.
  Duration take_picture();
  void rest_until(TimePoint time);

  PreviewDesk& desk_;
  const Plan& plan_;
  Photographer photographer_;
  std::function<void()> give_back_;
  /// The engine's thread writes it and sets `busy_`; this one reads it, and clears that when it has rested.
  Sitting sitting_;
  std::atomic<bool> busy_{false};
  std::atomic<bool> closing_{false};
  Waker waker_;
  std::jthread thread_;
};

}  // namespace framewire
