// Protection domains, and memory regions in host memory and on a GPU.
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include "tests/model/nic/state.h"

namespace framewire::model {
namespace {

constexpr std::size_t kBar1Page = 64 * kKiB;

std::size_t offset_in_page(std::uint64_t address) {
  return address % static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
}

bool is_mapped(std::byte* memory, std::size_t bytes) {
  const std::size_t lead = offset_in_page(number_of(memory));
  return ::msync(memory - lead, lead + bytes, MS_ASYNC) == 0 || errno != ENOMEM;
}

ibv_mr* no_region(int error) {
  errno = error;
  return nullptr;
}

bool fits_bar1(const State& state, const PciePeer& gpu, std::size_t bytes) {
  std::size_t needed = round_up(bytes, kBar1Page);
  for (const auto& [key, region] : state.regions) {
    if (region.gpu == &gpu) needed += round_up(region.length, kBar1Page);
  }
  return needed <= gpu.bar1_room().value_or(needed);
}

ibv_mr* add_region(State& state, ibv_pd* domain, std::byte* memory, std::size_t bytes, std::uint64_t iova,
                   unsigned access) {
  if ((access & IBV_ACCESS_REMOTE_WRITE) != 0 && (access & IBV_ACCESS_LOCAL_WRITE) == 0)
    return no_region(state.break_rule("REMOTE_WRITE was asked for without LOCAL_WRITE"));
  if (offset_in_page(iova) != offset_in_page(number_of(memory)))
    return no_region(state.break_rule("a region's address and iova differ within a page"));
  const GpuRange* range = state.gpu_range_at(number_of(memory));
  if (range != nullptr) {
    if (memory + bytes > range->data + range->bytes)
      return no_region(state.break_rule("a region reaches beyond its GPU allocation", EFAULT));
    if (!range->copies_are_synchronous) state.break_rule("GPU memory was registered without SYNC_MEMOPS");
    if (!fits_bar1(state, *range->gpu, bytes)) return no_region(ENOMEM);
  } else if (!is_mapped(memory, bytes)) {
    return no_region(state.break_rule("memory that is not mapped was registered", EFAULT));
  }
  const std::uint32_t key = state.next_number += 2;
  const ibv_mr visible{domain->context, domain, memory, bytes, key, key, key + 1};
  return &(state.regions[key] = {visible, iova, memory, access, range != nullptr ? range->gpu : nullptr});
}

bool has_work_in(const Qp& qp, std::uint32_t key) {
  const auto uses_key = [key](const auto& work) { return work.local.lkey == key; };
  return std::ranges::any_of(qp.receives, uses_key) ||
         std::any_of(qp.sends.begin() + static_cast<std::ptrdiff_t>(qp.executed), qp.sends.end(), uses_key);
}

}  // namespace

extern "C" {

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  const Locked state;
  return &state->domains.emplace_back(ibv_pd{context, 0});
}

int ibv_dealloc_pd(ibv_pd* pd) {
  const Locked state;
  if (std::ranges::any_of(state->regions, [&](const auto& entry) { return entry.second.pd == pd; }) ||
      std::ranges::any_of(state->qps, [&](const Qp& qp) { return qp.pd == pd; })) {
    return state->break_rule("a protection domain was freed before its regions and queue pairs", EBUSY);
  }
  destroy(state->domains, pd);
  return 0;
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, std::size_t length, std::uint64_t iova, unsigned access) {
  const Locked state;
  const bool on_gpu = state->gpu_range_at(number_of(addr)) != nullptr;
  if (on_gpu && !state->hardware.peermem_loaded) return no_region(EFAULT);
  ibv_mr* region = add_region(*state, pd, static_cast<std::byte*>(addr), length, iova, access);
  if (on_gpu && region != nullptr) ++state->counters.peermem_registrations;
  return region;
}

ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* pd, std::uint64_t offset, std::size_t length, std::uint64_t iova, int fd,
                          int access) {
  const Locked state;
  if (const int error = state->hardware.dmabuf_error) return no_region(error);
  // The usual way to ask whether a NIC takes dma-bufs at all.
  if (fd == -1) return no_region(EBADF);
  const auto found = state->exports.find(fd);
  struct stat file{};
  ::fstat(fd, &file);
  if (found == state->exports.end() || found->second.inode != file.st_ino)
    return no_region(state->break_rule("a descriptor that is no open dma-buf was registered", EBADF));
  const Export& exported = found->second;
  if (offset_in_page(offset) != offset_in_page(iova))
    return no_region(state->break_rule("a dma-buf's offset and iova differ within a page"));
  if (offset + length > exported.bytes)
    return no_region(state->break_rule("a region reaches beyond its dma-buf"));
  ibv_mr* region =
      add_region(*state, pd, exported.start + offset, length, iova, static_cast<unsigned>(access));
  if (region == nullptr) return nullptr;
  // The library puts the offset here, so it is of no use as an address.
  region->addr = reinterpret_cast<void*>(offset);  // NOLINT(performance-no-int-to-ptr)
  ++state->counters.dmabuf_registrations;
  return region;
}

int ibv_dereg_mr(ibv_mr* mr) {
  const Locked state;
  const Region region = *static_cast<Region*>(mr);
  if (std::ranges::any_of(state->qps, [&](const Qp& qp) { return has_work_in(qp, region.lkey); }))
    state->break_rule("a region was deregistered while posted requests used it");
  if (region.gpu == nullptr && !is_mapped(region.memory, region.length))
    state->break_rule("host memory was freed while it was registered");
  state->regions.erase(region.lkey);
  return 0;
}

}  // extern "C"
}  // namespace framewire::model
