#pragma once

#include <cstddef>
#include <functional>

namespace framewire {

/// Calls `body(i)` for each i below `count` on the process's compute threads, and waits for all.
void parallel_for(std::size_t count, const std::function<void(std::size_t)>& body);

/// The same on half the cores, for work that comes many times a millisecond. Idle threads spin in between,
/// and all of them would slow the one that receives that work.
void parallel_for_on_half(std::size_t count, const std::function<void(std::size_t)>& body);

/// memcpy, shared between threads when it is large enough to gain from them.
void parallel_copy(void* to, const void* from, std::size_t bytes);

/// Set on a thread whose own arena has a worker for each core. Its parallel_for() then stays there.
inline thread_local bool has_own_workers = false;

/// The cores that this process may use.
int usable_cores();

}  // namespace framewire
