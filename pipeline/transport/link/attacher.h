#pragma once

#include <thread>

#include "pipeline/base/core/threads.h"
#include "pipeline/transport/link/link.h"

namespace framewire {

/// Link::attach() on another thread, so that heartbeats go on. Destroying it cancels that, and waits.
class Attacher {
 public:
  /// `waker` is woken when it is over.
  Attacher(Link& link, const Ring& ring, LinkSetup setup, Waker& waker) {
    setup.cancelled = [this] { return cancelled_.load(); };
    thread_ = start_thread("attach", [this, &link, &ring, setup = std::move(setup), &waker] {
      try {
        link.attach(ring, setup);
      } catch (const std::exception&) {
        error_ = std::current_exception();
      }
      ended_ = true;
      waker.wake();
    });
  }
  Attacher(const Attacher&) = delete;
  Attacher& operator=(const Attacher&) = delete;
  ~Attacher() { cancelled_ = true; }

  bool ended() const { return ended_; }
  /// Once it has ended.
  std::exception_ptr error() const { return error_; }

 private:
  std::atomic<bool> cancelled_{false};
  std::atomic<bool> ended_{false};
  std::exception_ptr error_;
  std::jthread thread_;
};

}  // namespace framewire
