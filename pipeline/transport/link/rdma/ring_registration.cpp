#include "pipeline/transport/link/rdma/ring_registration.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "pipeline/base/core/random.h"
#include "pipeline/base/core/text.h"
#include "pipeline/transport/link/path_probe.h"
#include "pipeline/transport/link/rdma/limits.h"
#include "pipeline/transport/link/rdma/verbs_error.h"

namespace framewire::rdma {
namespace {

constexpr const char* kDmabuf = "gpudirect-dmabuf";
constexpr const char* kPeermem = "gpudirect-peermem";
constexpr const char* kUnblockPcie =
    "turn off PCIe ACS on the bridges between the NIC and the GPU, turn the IOMMU off or to pass-through "
    "(iommu=pt), and keep both under one root complex; 'framewire doctor' shows each";

}  // namespace

RingRegistration::RingRegistration(ibv_qp* connected, const Ring& ring, const LinkOptions& options,
                                   const LinkSetup& setup, Addressing addressing)
    : connected_(connected),
      ring_(ring),
      base_(address_of(ring.buffer().data())),
      role_(options.role),
      ring_in_use_(setup.ring_in_use) {
  // Both addresses must have the same place in their pages.
  if (addressing == Addressing::from_zero) base_ %= static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
  if (ring.memory() != Memory::gpu) {
    region_ = register_host(connected->pd, ring.buffer(), access(), base_);
    return;
  }
  if (options.gpudirect == GpuDirect::off) throw NoDirectPath();
  gpu_ = setup.device.gpu();
  register_on_gpu(setup);
}

void RingRegistration::register_on_gpu(const LinkSetup& setup) {
  // Neither the GPU's attributes nor sysfs are asked first: both can say no where registration works.
  try {
    gpu_->prepare_for_nic(ring_.buffer());
  } catch (const RunError& error) {
    throw NoDirectPath(kDmabuf, error.what(), "use a GPU and a driver that have GPUDirect RDMA");
  }
  const auto dmabuf = try_dmabuf();
  if (!dmabuf) {
    data_path_ = kDmabuf;
    return;
  }
  const auto peermem = try_peermem();
  if (!peermem) {
    data_path_ = kPeermem;
    setup.report_fallback({"", "data_path", kDmabuf, kPeermem, dmabuf->reason, dmabuf->remedy});
    return;
  }
  const bool same_reason = dmabuf->reason == peermem->reason;
  throw NoDirectPath(
      kDmabuf,
      same_reason ? "with dma-buf and with peermem, " + dmabuf->reason
                  : fmt::format("with dma-buf, {}; with peermem, {}", dmabuf->reason, peermem->reason),
      dmabuf->remedy == peermem->remedy ? dmabuf->remedy : dmabuf->remedy + "; or " + peermem->remedy);
}

std::optional<RingRegistration::Obstacle> RingRegistration::try_dmabuf() {
  const Buffer& buffer = ring_.buffer();
  DmaBuf exported;
  try {
    exported = gpu_->export_dmabuf(buffer);
  } catch (const RunError& error) {
    return Obstacle{error.what(),
                    "install NVIDIA's open kernel modules, 515 or later, on a GPU that has GPUDirect RDMA"};
  }
  region_.reset(ibv_reg_dmabuf_mr(connected_->pd, exported.offset, buffer.size(), base_, exported.fd.get(),
                                  static_cast<int>(access())));
  if (region_) return prove();
  const int error = errno;
  const bool unsupported = error == EOPNOTSUPP || error == EPROTONOSUPPORT;
  return refusal(
      "ibv_reg_dmabuf_mr", error,
      unsupported ? "use Linux 5.12 or later and a NIC whose driver takes dma-bufs" : kUnblockPcie);
}

std::optional<RingRegistration::Obstacle> RingRegistration::try_peermem() {
  const Buffer& buffer = ring_.buffer();
  region_.reset(ibv_reg_mr_iova2(connected_->pd, buffer.data(), buffer.size(), base_, access()));
  if (region_) return prove();
  return refusal("ibv_reg_mr", errno,
                 "load nvidia-peermem, built against the peer-memory interface of MLNX_OFED");
}

RingRegistration::Obstacle RingRegistration::refusal(const char* operation, int error,
                                                     const char* usual_remedy) const {
  Obstacle obstacle{describe_error(operation, error), usual_remedy};
  // GPU memory does not count as locked memory, which is what this error means for the host's.
  if (error == ENOMEM) {
    obstacle = {describe_error(operation, error, "the GPU's BAR1 has no room for the ring"),
                "use fewer slots, or free BAR1; 'nvidia-smi -q -d MEMORY' shows how much is in use"};
  }
  const GpuProperties& gpu = gpu_->properties();
  if (const auto room = registrable_gpu_bytes(gpu); room && ring_.buffer().size() > *room) {
    obstacle.remedy = fmt::format(
        "the ring takes {} and the GPU's BAR1 is {}, which has room for {} slots; use no more, or "
        "enable Resizable BAR in the firmware",
        human_bytes(ring_.buffer().size()), human_bytes(gpu.bar1_bytes.value_or(0)), *room / ring_.stride());
  }
  return obstacle;
}

std::optional<RingRegistration::Obstacle> RingRegistration::prove() {
  std::optional<Obstacle> obstacle;
  try {
    if (!carries_pattern()) {
      obstacle = {role_ == LinkRole::sender
                      ? "a test write from GPU memory completed with wrong bytes"
                      : "a test write to GPU memory completed, but its bytes never arrived",
                  kUnblockPcie};
    }
  } catch (const RunError& error) {
    obstacle = {error.what(), kUnblockPcie};
  }
  if (obstacle || !flushes_by_reading()) loopback_.reset();
  if (obstacle) region_.reset();
  return obstacle;
}

bool RingRegistration::carries_pattern() {
  static std::mutex turn;
  const std::scoped_lock lock(turn);
  const PathProbe probe = ring_in_use_ ? PathProbe(ring_, role_)
                                       : PathProbe(ring_.frame_bytes(), ring_.slots(), random_identity());
  Loopback& loopback = loopback_.emplace(connected_, probe.piece_bytes());
  if (role_ == LinkRole::sender) probe.place_in(ring_, *gpu_);
  return std::ranges::all_of(probe.pieces(), [&](const PathProbe::Piece& piece) {
    const std::byte* in_ring = ring_.buffer().data() + piece.ring_offset;
    if (role_ == LinkRole::sender) {
      loopback.write_from(*region_, base_ + piece.ring_offset, piece.bytes.size());
      return std::ranges::equal(std::span(loopback.scratch(), piece.bytes.size()), piece.bytes);
    }
    std::ranges::copy(piece.bytes, loopback.scratch());
    loopback.write_to(*region_, base_ + piece.ring_offset, piece.bytes.size());
    make_visible();
    return PathProbe::found_at(in_ring, piece, *gpu_);
  });
}

void RingRegistration::make_visible() {
  if (gpu_ == nullptr) return;
  if (remote_flush_for(gpu_->properties()) == RemoteFlush::by_cuda) {
    gpu_->flush_remote_writes();
  } else if (loopback_ && flushes_by_reading()) {
    // PCIe lets no read overtake earlier writes.
    loopback_->read_from(*region_, base_, 1);
  }
}

bool RingRegistration::flushes_by_reading() const {
  return role_ == LinkRole::receiver && gpu_ != nullptr &&
         remote_flush_for(gpu_->properties()) == RemoteFlush::by_reading;
}

unsigned RingRegistration::access() const {
  if (role_ == LinkRole::sender) return IBV_ACCESS_RELAXED_ORDERING;
  const unsigned writable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
  // Relaxed ordering is faster on many hosts, and safe since only completions are trusted. A flush by
  // reading does depend on the order.
  return writable | (flushes_by_reading() ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_RELAXED_ORDERING);
}

}  // namespace framewire::rdma
