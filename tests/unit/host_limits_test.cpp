// Hosts whose pages and privileges are not the usual ones.
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "pipeline/base/device/page_sizes.h"
#include "pipeline/transport/link/rdma/limits.h"
#include "tests/unit/doctor_sysfs.h"

namespace framewire {
namespace {

TEST(HugePages, AreAsLargeAsTheKernelSaysAndCostNoMoreLockedMemory) {
  const MadeUpSysfs grace;
  grace.write("sys/kernel/mm/transparent_hugepage/hpage_pmd_size", "536870912");
  grace.write("proc/meminfo", "HugePages_Total:       4\nHugepagesize:    1048576 kB");
  const PageSizes sizes = read_page_sizes(grace.files());

  const PageLayout pooled = lay_out_pages(1025 * kMiB, HugePages::require, sizes);
  EXPECT_EQ(pooled.bytes, 1026 * kMiB);
  EXPECT_EQ(pooled.mapped_bytes, 2 * kGiB);
  EXPECT_EQ(pooled.alignment, kGiB);

  const PageLayout transparent = lay_out_pages(600 * kMiB, HugePages::automatic, sizes);
  EXPECT_EQ(transparent.mapped_bytes, 600 * kMiB);
  EXPECT_EQ(transparent.alignment, 512 * kMiB);

  EXPECT_EQ(lay_out_pages(1, HugePages::require, sizes).mapped_bytes, sizes.small);
}

TEST(LockedMemory, IsLimitedForTheRootOfAUserNamespace) {
  constexpr rlim_t kLimit = 64 * kKiB;
  constexpr int kNoNamespace = 2;
  const pid_t child = ::fork();
  if (child == 0) {
    const rlimit limit{kLimit, kLimit};
    // That gives it every capability, there.
    if (::setrlimit(RLIMIT_MEMLOCK, &limit) != 0 || ::unshare(CLONE_NEWUSER) != 0) ::_exit(kNoNamespace);
    ::_exit(rdma::locked_memory_limit() == kLimit ? 0 : 1);
  }
  int status = 0;
  ASSERT_EQ(::waitpid(child, &status, 0), child);
  if (WEXITSTATUS(status) == kNoNamespace) GTEST_SKIP() << "this process may not make a user namespace";
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace framewire
