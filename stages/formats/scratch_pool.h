#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>

namespace framewire {

/// Memory that is borrowed for a while, so that a stream allocates only for its first frames. Copies share
/// it, and any thread may use them.
class ScratchPool {
 public:
  /// Goes back when dropped, and may outlive the pool.
  struct Loan {
    std::span<std::byte> bytes;
    std::shared_ptr<void> owner;
  };

  /// Its bytes are as the last borrower left them.
  Loan borrow(std::size_t bytes) const;

 private:
  struct Blocks {
    std::mutex mutex;
    /// By their size, which is a power of two.
    std::multimap<std::size_t, std::shared_ptr<void>> idle;
  };

  std::shared_ptr<Blocks> blocks_ = std::make_shared<Blocks>();
};

}  // namespace framewire
