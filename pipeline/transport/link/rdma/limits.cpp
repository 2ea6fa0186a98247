#include "pipeline/transport/link/rdma/limits.h"

#include <infiniband/verbs.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>

namespace framewire::rdma {
namespace {

/// A link's message buffers and queues.
constexpr std::size_t kLinkOverheadBytes = kMiB;
/// For rounding a ring up, and for testing a path.
constexpr std::size_t kLockedReserveBytes = 3 * kMiB;
/// The driver keeps about 32 MiB of BAR1, and contexts take some more.
constexpr std::size_t kBar1ReserveBytes = 64 * kMiB;

bool may_lock_any_amount() {
  // Linux honours the capability only in the first user namespace, whose inode is fixed. Root in a rootless
  // container has it in another.
  constexpr ino_t kFirstUserNamespace = 0xEFFFFFFD;
  struct stat own{};
  if (::stat("/proc/self/ns/user", &own) == 0 && own.st_ino != kFirstUserNamespace) return false;
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> capabilities{};
  return ::syscall(SYS_capget, &header, capabilities.data()) == 0 &&
         (capabilities[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0;
}

std::optional<std::size_t> share_of(std::optional<std::size_t> bytes, std::size_t reserve,
                                    std::size_t links) {
  if (!bytes) return std::nullopt;
  return *bytes > reserve ? (*bytes - reserve) / links : 0;
}

}  // namespace

bool devices_present() {
  int count = 0;
  if (ibv_device** devices = ibv_get_device_list(&count)) ibv_free_device_list(devices);
  return count > 0;
}

std::optional<std::size_t> locked_memory_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY || may_lock_any_amount()) {
    return std::nullopt;
  }
  return limit.rlim_cur;
}

std::string locked_memory_remedy() {
  return "in a shell, 'ulimit -l unlimited' (allow it with '* - memlock unlimited' in "
         "/etc/security/limits.conf); "
         "under systemd, 'LimitMEMLOCK=infinity'; in Docker, '--ulimit memlock=-1'";
}

std::optional<std::size_t> registrable_host_bytes(std::size_t links) {
  return share_of(locked_memory_limit(), kLockedReserveBytes + links * kLinkOverheadBytes, links);
}

std::optional<std::size_t> registrable_gpu_bytes(const GpuProperties& gpu, std::size_t links) {
  return share_of(gpu.bar1_bytes, kBar1ReserveBytes, links);
}

}  // namespace framewire::rdma
