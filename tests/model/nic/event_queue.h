#pragma once

#include <fcntl.h>

#include <deque>
#include <optional>

#include "pipeline/base/core/waker.h"

namespace framewire::model {

/// Events behind a descriptor that is readable exactly while there are any.
template <class Event>
class EventQueue {
 public:
  // The real descriptors block until the program says otherwise.
  EventQueue() { ::fcntl(fd(), F_SETFL, 0); }

  int fd() const { return fd_.get(); }
  bool would_block() const { return events_.empty() && (::fcntl(fd(), F_GETFL) & O_NONBLOCK) == 0; }

  void push(const Event& event) {
    if (events_.empty()) signal_event_fd(fd());
    events_.push_back(event);
  }

  std::optional<Event> pop() {
    if (events_.empty()) return std::nullopt;
    const Event event = events_.front();
    events_.pop_front();
    if (events_.empty()) clear_event_fd(fd());
    return event;
  }

  /// Removes the events that match, and returns them.
  std::deque<Event> extract(auto matches) {
    std::deque<Event> extracted;
    for (std::size_t left = events_.size(); left > 0; --left) {
      const Event event = *pop();
      matches(event) ? extracted.push_back(event) : push(event);
    }
    return extracted;
  }

 private:
  UniqueFd fd_ = make_event_fd();
  std::deque<Event> events_;
};

}  // namespace framewire::model
