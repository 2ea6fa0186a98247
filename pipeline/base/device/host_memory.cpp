#include "pipeline/base/device/host_memory.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <vector>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/log.h"
#include "pipeline/base/core/parallel.h"
#include "pipeline/base/core/text.h"
#include "pipeline/base/device/page_sizes.h"

namespace framewire {
namespace {

// MADV_COLLAPSE, from Linux 6.1, which glibc 2.36 does not name.
constexpr int kCollapseIntoHugePages = 25;

const PageSizes& page_sizes() {
  static const PageSizes sizes = read_page_sizes(SystemFiles());
  return sizes;
}

/// Maps `fd`, or anonymous memory without one.
std::optional<Buffer> try_map(const PageLayout& layout, UniqueFd fd, int extra_flags) {
  const std::size_t reserved_bytes = layout.mapped_bytes + layout.alignment;
  void* reserved = ::mmap(nullptr, reserved_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (reserved == MAP_FAILED) return std::nullopt;
  const int raw_fd = fd.get();
  Ownership ownership(reserved, [reserved_bytes, kept = std::make_shared<UniqueFd>(std::move(fd))](
                                    void* start) { ::munmap(start, reserved_bytes); });
  void* aligned = reserved;
  std::size_t space = reserved_bytes;
  std::align(layout.alignment, layout.mapped_bytes, aligned, space);
  const int flags = MAP_FIXED | extra_flags | (raw_fd >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS);
  if (::mmap(aligned, layout.mapped_bytes, PROT_READ | PROT_WRITE, flags, raw_fd, 0) == MAP_FAILED)
    return std::nullopt;
  return Buffer(static_cast<std::byte*>(aligned), layout.bytes, Memory::host, std::move(ownership), raw_fd);
}

std::optional<Buffer> try_allocate(const PageLayout& layout, bool shareable) {
  if (!shareable) return try_map(layout, {}, layout.from_pool ? MAP_HUGETLB : 0);
  UniqueFd fd(
      ::memfd_create("framewire", MFD_CLOEXEC | MFD_ALLOW_SEALING | (layout.from_pool ? MFD_HUGETLB : 0)));
  if (!fd || ::ftruncate(fd.get(), static_cast<off_t>(layout.mapped_bytes)) != 0 ||
      ::fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0) {
    return std::nullopt;
  }
  return try_map(layout, std::move(fd), 0);
}

/// Of the whole mapping, since one from the pool cannot be split within a page.
void prefer_node(void* start, std::size_t mapped_bytes, int node) {
  constexpr std::size_t kBits = std::numeric_limits<unsigned long>::digits;
  const auto bit = static_cast<std::size_t>(node);
  std::vector<unsigned long> mask(bit / kBits + 2);
  mask[bit / kBits] = 1UL << (bit % kBits);
  if (::syscall(SYS_mbind, start, mapped_bytes, MPOL_PREFERRED, mask.data(), mask.size() * kBits, 0) != 0) {
    log::warning("cannot place memory on NUMA node {}: {}", node, errno_text(errno));
  }
}

void touch_pages(const Buffer& buffer) {
  const std::size_t page = page_sizes().small;
  parallel_for((buffer.size() + kLargeBufferStep - 1) / kLargeBufferStep, [&](std::size_t piece) {
    const std::size_t end = std::min(buffer.size(), (piece + 1) * kLargeBufferStep);
    for (std::size_t at = piece * kLargeBufferStep; at < end; at += page) buffer.as<volatile char>()[at] = 0;
  });
}

std::optional<std::size_t> control_group_limit() {
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::")) continue;
    std::ifstream limit("/sys/fs/cgroup" + line.substr(3) + "/memory.max");
    if (std::size_t bytes = 0; limit >> bytes) return bytes;
  }
  return std::nullopt;
}

}  // namespace

Buffer allocate_host(std::size_t bytes, const HostMemoryPolicy& policy, bool shareable) {
  const PageLayout layout = lay_out_pages(bytes, policy.huge_pages, page_sizes());
  std::optional<Buffer> buffer = try_allocate(layout, shareable);
  if (!buffer && layout.from_pool) {
    throw InputError(
        fmt::format("huge_pages is 'require', but {} pages of {} are not free; raise the sysctl "
                    "vm.nr_hugepages, or use 'auto'",
                    layout.mapped_bytes / page_sizes().pooled, human_bytes(page_sizes().pooled)));
  }
  if (!buffer) throw_errno(fmt::format("cannot allocate {} of host memory", human_bytes(bytes)));
  if (policy.numa_node) prefer_node(buffer->data(), layout.mapped_bytes, *policy.numa_node);
  // Advice only: a kernel without transparent huge pages refuses, and small pages serve.
  if (!layout.from_pool)
    ::madvise(buffer->data(), layout.bytes, layout.huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  touch_pages(*buffer);
  // Most systems give shared memory huge pages only when asked outright.
  if (layout.huge && !layout.from_pool && shareable)
    ::madvise(buffer->data(), layout.bytes, kCollapseIntoHugePages);
  return std::move(*buffer);
}

Buffer map_shared(UniqueFd fd, std::size_t bytes) {
  struct stat status{};
  const int seals = ::fcntl(fd.get(), F_GET_SEALS);
  if (::fstat(fd.get(), &status) != 0 || static_cast<std::size_t>(status.st_size) < bytes || seals < 0 ||
      (seals & F_SEAL_SHRINK) == 0) {
    throw RunError("the peer's shared memory is too small, or is not sealed against shrinking");
  }
  // A file from the pool gives its page as its block, and maps only in whole ones.
  const std::size_t page = std::max(static_cast<std::size_t>(status.st_blksize), page_sizes().small);
  const std::size_t alignment = lay_out_pages(bytes, HugePages::automatic, page_sizes()).alignment;
  const PageLayout layout{
      .bytes = bytes, .mapped_bytes = round_up(bytes, page), .alignment = std::max(alignment, page)};
  std::optional<Buffer> buffer = try_map(layout, std::move(fd), MAP_POPULATE);
  if (!buffer) throw_errno("cannot map the peer's shared memory");
  return std::move(*buffer);
}

std::size_t available_host_bytes() {
  constexpr std::size_t kUnknown = std::numeric_limits<std::size_t>::max();
  return std::min(SystemFiles().memory_bytes("MemAvailable").value_or(kUnknown),
                  control_group_limit().value_or(kUnknown));
}

bool numa_node_exists(int node) {
  return ::access(fmt::format("/sys/devices/system/node/node{}", node).c_str(), F_OK) == 0;
}

}  // namespace framewire
