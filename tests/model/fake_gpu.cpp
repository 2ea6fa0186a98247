#include "tests/model/fake_gpu.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>

#include "pipeline/base/core/error.h"
#include "tests/model/late_stream.h"

namespace framewire::model {
namespace {

constexpr std::size_t kAllocationStep = 2 * kMiB;
constexpr std::size_t kDriverBar1Bytes = 32 * kMiB;

/// Both ends are in one process, so a handle can simply point.
struct PointingHandle {
  FakeGpu* owner = nullptr;
  const std::byte* address = nullptr;
  std::array<std::byte, sizeof(IpcHandle) - 2 * sizeof(void*)> unused{};
};

/// The host's checks, on the memory that the GPU's addresses stand for.
class FakeChecker final : public FrameChecker {
 public:
  explicit FakeChecker(FakeGpu& gpu) : gpu_(gpu) {}

  void checksum(ChecksumKind kind, std::span<CheckedFrame> frames) override {
    for (const CheckedFrame& frame : frames) gpu_.summed_bytes += frame.size;
    on_host(frames, [&] { host_->checksum(kind, frames); });
  }
  void set_marks(std::span<CheckedFrame> frames) override {
    on_host(frames, [&] { host_->set_marks(frames); });
  }
  void count_marks(std::span<CheckedFrame> frames) override {
    on_host(frames, [&] { host_->count_marks(frames); });
  }

 private:
  void on_host(std::span<CheckedFrame> frames, const std::function<void()>& work) {
    const std::vector<CheckedFrame> given(frames.begin(), frames.end());
    for (CheckedFrame& frame : frames) frame.bytes = gpu_.contents_at(frame.bytes, frame.size);
    work();
    for (std::size_t i = 0; i < frames.size(); ++i) frames[i].bytes = given[i].bytes;
  }

  FakeGpu& gpu_;
  std::unique_ptr<FrameChecker> host_ = make_host_checker();
};

}  // namespace

Buffer FakeGpu::allocate(std::size_t bytes, Memory memory, bool shareable) {
  if (memory == Memory::gpu)
    return map({std::make_shared<Buffer>(allocate_host(round_up(bytes, kAllocationStep)))});
  Buffer host = allocate_host(bytes, {}, shareable);
  return memory == Memory::pinned ? pin(std::move(host)) : std::move(host);
}

Buffer FakeGpu::pin(Buffer host) {
  const auto kept = std::make_shared<Buffer>(std::move(host));
  return {kept->data(), kept->size(), Memory::pinned, kept, kept->share_fd()};
}

Buffer FakeGpu::map(Mapping mapping) {
  const std::size_t bytes = mapping.contents->size();
  const std::size_t reserved = traits_.allocation_offset + bytes;
  void* start = ::mmap(nullptr, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw_errno("cannot reserve addresses for GPU memory");
  std::byte* data = static_cast<std::byte*>(start) + traits_.allocation_offset;
  const std::scoped_lock lock(mutex_);
  mappings_[data] = std::move(mapping);
  Ownership ownership(start, [this, data, reserved](void* mapped) {
    const std::scoped_lock unmapping(mutex_);
    mappings_.erase(data);
    ::munmap(mapped, reserved);
  });
  return {data, bytes, Memory::gpu, std::move(ownership)};
}

FakeGpu::Found FakeGpu::find(const void* address, std::size_t bytes) {
  auto* wanted = static_cast<std::byte*>(const_cast<void*>(address));
  const std::scoped_lock lock(mutex_);
  const auto below = mappings_.lower_bound(wanted);
  if (below == mappings_.end()) return {wanted, {}};
  const auto offset = static_cast<std::size_t>(wanted - below->first);
  const Buffer& contents = *below->second.contents;
  if (offset >= contents.size()) return {wanted, {}};
  if (offset + bytes > contents.size()) throw RunError("a copy reaches beyond its GPU allocation");
  return {contents.data() + offset, below->second};
}

void FakeGpu::copy_at_once(void* to, const void* from, std::size_t bytes) {
  const Found target = find(to, bytes);
  const Found source = find(from, bytes);
  std::memcpy(target.data, source.data, bytes);
  copied_bytes += bytes;
  if (source.mapping.of_peer && traits_.corrupts_peer_copies) target.data[bytes / 2] ^= std::byte{1};
}

std::unique_ptr<GpuStream> FakeGpu::make_gpu_stream() { return make_late_stream(*this); }

std::unique_ptr<FrameChecker> FakeGpu::make_checker() { return std::make_unique<FakeChecker>(*this); }

std::unique_ptr<Fence> FakeGpu::make_fence() { return make_late_fence(); }

IpcHandle FakeGpu::export_ipc(const Buffer& buffer) {
  return std::bit_cast<IpcHandle>(PointingHandle{this, buffer.data()});
}

Buffer FakeGpu::open_ipc(const IpcHandle& handle, std::size_t bytes) {
  const auto exported = std::bit_cast<PointingHandle>(handle);
  return map({exported.owner->find(exported.address, bytes).mapping.contents, true});
}

DmaBuf FakeGpu::export_dmabuf(const Buffer& buffer) {
  if (!traits_.exports_dmabuf) throw RunError("exporting a dma-buf failed: operation not supported");
  // Only its size and identity matter, so it is never written.
  UniqueFd fd(::memfd_create("dmabuf", MFD_CLOEXEC));
  if (!fd || ::ftruncate(fd.get(), static_cast<off_t>(traits_.allocation_offset + buffer.size())) != 0)
    throw_errno("cannot make a dma-buf");
  return {std::move(fd), traits_.allocation_offset};
}

void FakeGpu::prepare_for_nic(const Buffer& /*buffer*/) {
  if (!traits_.has_synchronous_copies) throw RunError("setting SYNC_MEMOPS failed: operation not supported");
}

void FakeGpu::flush_remote_writes() {
  if (!properties().can_flush_remote_writes) throw RunError("this GPU cannot flush remote writes");
  if (!properties().orders_remote_writes && !properties().coherent_with_host) land_writes();
}

void FakeGpu::dma_write(std::byte* address, std::span<const std::byte> bytes) {
  const Found target = find(address, bytes.size());
  const GpuProperties& gpu = properties();
  if (gpu.orders_remote_writes && gpu.compute_capability >= 90 && !gpu.coherent_with_host) {
    std::ranges::copy(bytes, target.data);
    return;
  }
  const std::scoped_lock lock(mutex_);
  in_flight_.push_back({target.mapping.contents, target.data, {bytes.begin(), bytes.end()}});
}

void FakeGpu::dma_read(const std::byte* address, std::span<std::byte> bytes) {
  std::memcpy(bytes.data(), find(address, bytes.size()).data, bytes.size());
}

void FakeGpu::land_writes() {
  const std::scoped_lock lock(mutex_);
  for (const WriteInFlight& write : in_flight_) std::ranges::copy(write.bytes, write.target);
  in_flight_.clear();
}

std::optional<std::size_t> FakeGpu::bar1_room() const {
  if (!properties().bar1_bytes) return std::nullopt;
  return *properties().bar1_bytes - kDriverBar1Bytes;
}

}  // namespace framewire::model
