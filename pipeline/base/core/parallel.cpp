#include "pipeline/base/core/parallel.h"

#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <cstring>

#include "pipeline/base/core/limits.h"

namespace framewire {

void parallel_for(std::size_t count, const std::function<void(std::size_t)>& body) {
  if (count == 1) return body(0);
  // While it waits for its helpers, this thread must not take up a step's whole launch, which may block.
  const auto share_out = [&] {
    tbb::this_task_arena::isolate([&] { tbb::parallel_for(std::size_t{0}, count, body); });
  };
  if (has_own_workers) return share_out();
  // A link and a recorder may call at once.
  constexpr int kCallers = 2;
  static tbb::task_arena arena(usable_cores() - 1 + kCallers, kCallers);
  arena.execute(share_out);
}

void parallel_for_on_half(std::size_t count, const std::function<void(std::size_t)>& body) {
  static tbb::task_arena arena(std::max(usable_cores() / 2, 1));
  arena.execute([&] { tbb::parallel_for(std::size_t{0}, count, body); });
}

void parallel_copy(void* to, const void* from, std::size_t bytes) {
  constexpr std::size_t kPiece = 2 * kMiB;
  parallel_for((bytes + kPiece - 1) / kPiece, [&](std::size_t piece) {
    const std::size_t offset = piece * kPiece;
    std::memcpy(static_cast<std::byte*>(to) + offset, static_cast<const std::byte*>(from) + offset,
                std::min(kPiece, bytes - offset));
  });
}

int usable_cores() { return tbb::info::default_concurrency(); }

}  // namespace framewire
