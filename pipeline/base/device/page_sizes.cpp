#include "pipeline/base/device/page_sizes.h"

#include <unistd.h>

#include <algorithm>

namespace framewire {

PageSizes read_page_sizes(const SystemFiles& system) {
  PageSizes sizes{.small = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE))};
  if (const auto bytes = system.integer("sys/kernel/mm/transparent_hugepage/hpage_pmd_size").value_or(0);
      bytes > 0)
    sizes.transparent = static_cast<std::size_t>(bytes);
  if (const auto bytes = system.memory_bytes("Hugepagesize").value_or(0); bytes > 0) sizes.pooled = bytes;
  return sizes;
}

PageLayout lay_out_pages(std::size_t bytes, HugePages wanted, const PageSizes& sizes) {
  PageLayout layout{.huge = wanted != HugePages::off && bytes >= kLargeBufferStep};
  layout.from_pool = layout.huge && wanted == HugePages::require;
  layout.bytes = round_up(std::max<std::size_t>(bytes, 1), layout.huge ? kLargeBufferStep : sizes.small);
  layout.mapped_bytes = layout.from_pool ? round_up(layout.bytes, sizes.pooled) : layout.bytes;
  if (layout.from_pool) {
    layout.alignment = std::max(layout.alignment, sizes.pooled);
  } else if (layout.huge && layout.bytes >= sizes.transparent) {
    layout.alignment = std::max(layout.alignment, sizes.transparent);
  }
  return layout;
}

}  // namespace framewire
