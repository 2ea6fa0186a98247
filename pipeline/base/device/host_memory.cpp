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

namespace framewire {
namespace {

constexpr std::size_t kHugePage = 2 * kMiB;
// MADV_COLLAPSE, from Linux 6.1, which glibc 2.36 does not name.
constexpr int kCollapseIntoHugePages = 25;

std::size_t page_size() { return static_cast<std::size_t>(::sysconf(_SC_PAGESIZE)); }

/// Maps `bytes` of `fd`, or anonymous memory without one, on a huge-page boundary.
std::optional<Buffer> try_map(std::size_t bytes, UniqueFd fd, int extra_flags) {
  const std::size_t reserved_bytes = bytes + kHugePage;
  void* reserved = ::mmap(nullptr, reserved_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (reserved == MAP_FAILED) return std::nullopt;
  const int raw_fd = fd.get();
  Ownership ownership(reserved, [reserved_bytes, kept = std::make_shared<UniqueFd>(std::move(fd))](
                                    void* start) { ::munmap(start, reserved_bytes); });
  void* aligned = reserved;
  std::size_t space = reserved_bytes;
  std::align(kHugePage, bytes, aligned, space);
  const int flags = MAP_FIXED | extra_flags | (raw_fd >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS);
  if (::mmap(aligned, bytes, PROT_READ | PROT_WRITE, flags, raw_fd, 0) == MAP_FAILED) return std::nullopt;
  return Buffer(static_cast<std::byte*>(aligned), bytes, Memory::host, std::move(ownership), raw_fd);
}

std::optional<Buffer> try_allocate(std::size_t bytes, bool shareable, bool from_huge_page_pool) {
  if (!shareable) return try_map(bytes, {}, from_huge_page_pool ? MAP_HUGETLB : 0);
  UniqueFd fd(
      ::memfd_create("framewire", MFD_CLOEXEC | MFD_ALLOW_SEALING | (from_huge_page_pool ? MFD_HUGETLB : 0)));
  if (!fd || ::ftruncate(fd.get(), static_cast<off_t>(bytes)) != 0 ||
      ::fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0) {
    return std::nullopt;
  }
  return try_map(bytes, std::move(fd), 0);
}

void prefer_node(const Buffer& buffer, int node) {
  constexpr std::size_t kBits = std::numeric_limits<unsigned long>::digits;
  const auto bit = static_cast<std::size_t>(node);
  std::vector<unsigned long> mask(bit / kBits + 2);
  mask[bit / kBits] = 1UL << (bit % kBits);
  if (::syscall(SYS_mbind, buffer.data(), buffer.size(), MPOL_PREFERRED, mask.data(), mask.size() * kBits,
                0) != 0) {
    log::warning("cannot place memory on NUMA node {}: {}", node, errno_text(errno));
  }
}

void touch_pages(const Buffer& buffer) {
  const std::size_t page = page_size();
  parallel_for((buffer.size() + kHugePage - 1) / kHugePage, [&](std::size_t piece) {
    const std::size_t end = std::min(buffer.size(), (piece + 1) * kHugePage);
    for (std::size_t at = piece * kHugePage; at < end; at += page) buffer.as<volatile char>()[at] = 0;
  });
}

/// The number after `label` in a file of "label number" lines.
std::optional<std::size_t> read_field(const char* path, const std::string& label) {
  std::ifstream file(path);
  for (std::string word; file >> word;) {
    if (std::size_t value = 0; word == label && file >> value) return value;
  }
  return std::nullopt;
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
  const bool huge = policy.huge_pages != HugePages::off && bytes >= kHugePage;
  const bool from_pool = huge && policy.huge_pages == HugePages::require;
  bytes = round_up(std::max<std::size_t>(bytes, 1), huge ? kHugePage : page_size());
  std::optional<Buffer> buffer = try_allocate(bytes, shareable, from_pool);
  if (!buffer && from_pool) {
    throw InputError(
        fmt::format("huge_pages is 'require', but {} pages of 2 MiB are not free; raise the sysctl "
                    "vm.nr_hugepages, or use 'auto'",
                    bytes / kHugePage));
  }
  if (!buffer) throw_errno(fmt::format("cannot allocate {} of host memory", human_bytes(bytes)));
  if (policy.numa_node) prefer_node(*buffer, *policy.numa_node);
  // Advice only: a kernel without transparent huge pages refuses, and small pages serve.
  if (!from_pool) ::madvise(buffer->data(), bytes, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  touch_pages(*buffer);
  // Most systems give shared memory huge pages only when asked outright.
  if (huge && !from_pool && shareable) ::madvise(buffer->data(), bytes, kCollapseIntoHugePages);
  return std::move(*buffer);
}

Buffer map_shared(UniqueFd fd, std::size_t bytes) {
  struct stat status{};
  const int seals = ::fcntl(fd.get(), F_GET_SEALS);
  if (::fstat(fd.get(), &status) != 0 || static_cast<std::size_t>(status.st_size) < bytes || seals < 0 ||
      (seals & F_SEAL_SHRINK) == 0) {
    throw RunError("the peer's shared memory is too small, or is not sealed against shrinking");
  }
  std::optional<Buffer> buffer = try_map(bytes, std::move(fd), MAP_POPULATE);
  if (!buffer) throw_errno("cannot map the peer's shared memory");
  return std::move(*buffer);
}

std::size_t available_host_bytes() {
  constexpr std::size_t kUnknown = std::numeric_limits<std::size_t>::max();
  const auto free_kib = read_field("/proc/meminfo", "MemAvailable:");
  return std::min(free_kib ? *free_kib * kKiB : kUnknown, control_group_limit().value_or(kUnknown));
}

bool numa_node_exists(int node) {
  return ::access(fmt::format("/sys/devices/system/node/node{}", node).c_str(), F_OK) == 0;
}

}  // namespace framewire
