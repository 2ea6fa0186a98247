#include "stages/formats/scratch_pool.h"

#include <bit>

namespace framewire {

ScratchPool::Loan ScratchPool::borrow(std::size_t bytes) const {
  using Entry = decltype(Blocks::idle)::node_type;
  // Pages that are never touched cost nothing.
  const std::size_t size = std::bit_ceil(bytes);
  const std::scoped_lock lock(blocks_->mutex);
  auto block = blocks_->idle.find(size);
  if (block == blocks_->idle.end()) {
    block = blocks_->idle.emplace(
        size, std::shared_ptr<void>(::operator new(size), [](void* start) { ::operator delete(start); }));
  }
  struct Borrowed {
    ~Borrowed() {
      const std::scoped_lock returning(lender->mutex);
      lender->idle.insert(std::move(entry));
    }
    std::shared_ptr<Blocks> lender;
    Entry entry;
  };
  const auto borrowed = std::make_shared<Borrowed>();
  borrowed->lender = blocks_;
  borrowed->entry = blocks_->idle.extract(block);
  return {{static_cast<std::byte*>(borrowed->entry.mapped().get()), bytes}, borrowed};
}

}  // namespace framewire
