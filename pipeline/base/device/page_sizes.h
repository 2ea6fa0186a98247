#pragma once

#include "pipeline/base/device/host_memory.h"
#include "pipeline/base/device/system_files.h"

namespace framewire {

/// x86's huge page. A buffer gets huge pages from this size on, and its size is then a multiple of it.
inline constexpr std::size_t kLargeBufferStep = 2 * kMiB;

struct PageSizes {
  std::size_t small = 0;
  /// 512 MiB on an Arm kernel with pages of 64 KiB.
  std::size_t transparent = kLargeBufferStep;
  /// Of the pool that vm.nr_hugepages fills, which the kernel's default_hugepagesz sets.
  std::size_t pooled = kLargeBufferStep;
};

PageSizes read_page_sizes(const SystemFiles& system);

struct PageLayout {
  /// The buffer's size, which a NIC locks.
  std::size_t bytes = 0;
  /// With the rest of its last page from the pool.
  std::size_t mapped_bytes = 0;
  std::size_t alignment = kLargeBufferStep;
  bool huge = false;
  bool from_pool = false;
};

PageLayout lay_out_pages(std::size_t bytes, HugePages wanted, const PageSizes& sizes);

}  // namespace framewire
