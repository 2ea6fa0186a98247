#include "pipeline/core/parallel.h"

#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <cstring>

#include "pipeline/core/limits.h"

namespace framewire {

void parallel_for(std::size_t count, const std::function<void(std::size_t)>& body) {
#ifdef __SANITIZE_THREAD__
  // The sanitizer cannot see how a oneTBB that was built without it synchronises.
  constexpr bool kShareOut = false;
#else
  constexpr bool kShareOut = true;
#endif
  if (count <= 1 || !kShareOut) {
    for (std::size_t i = 0; i < count; ++i) body(i);
    return;
  }
  // An arena of its own, because the graph's has no workers. A link and a graph may call at once.
  constexpr int kCallers = 2;
  static tbb::task_arena arena(usable_cores() - 1 + kCallers, kCallers);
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
