#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "framewire/stream.h"
#include "pipeline/base/core/error.h"
#include "pipeline/base/core/waker.h"

namespace framewire {

struct Outcome {
  Status status = Status::ok;
  /// An interrupted stream has a message here if its source broke off, and was not simply stopped.
  Failure failure;
  /// What else went wrong after that.
  std::vector<std::string> later_failures{};
};

/// Something slower was used than was wanted. It is logged, and listed in the report.
struct Fallback {
  std::string step;
  std::string what;  ///< "device", "transport", "data_path", "dispatch", "compression" or "fields"
  std::string wanted;
  std::string used;
  std::string reason;
  std::string remedy;
};

/// How one stream is to end. Any thread may call any member.
///
/// A stream that is *stopping* takes no more frames and finishes those it has. One that is *halted*
/// gives those up too.
class RunControl {
 public:
  void stop();
  void interrupt(std::string why_broken_off = {});
  /// For a source that can deliver no more: what it has delivered is still good.
  void stop_with(Failure failure);
  void halt_with(Failure failure);
  /// The stream has come to its end: from now on an interrupt only stops, and a failure still counts.
  void note_end();

  bool stopping() const { return stopping_.load(); }
  bool halted() const { return halted_.load(); }
  Outcome outcome() const;

  void add_fallback(const Fallback& fallback);
  /// For one that has been logged already. Returns whether it is new to this stream.
  bool note_fallback(const Fallback& fallback);
  std::vector<Fallback> fallbacks() const;

  /// A Waker that is also woken whenever the stream begins to stop or halt.
  std::shared_ptr<Waker> make_waker();

 private:
  void change(Status status, Failure failure, bool halt);

  std::atomic<bool> stopping_{false};
  std::atomic<bool> halted_{false};
  mutable std::mutex mutex_;
  Outcome outcome_;
  bool ended_ = false;
  std::vector<Fallback> fallbacks_;
  std::vector<std::weak_ptr<Waker>> wakers_;
};

}  // namespace framewire
