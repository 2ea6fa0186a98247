#pragma once

#include <optional>
#include <string>

#include "pipeline/base/device/gpu.h"
#include "pipeline/transport/link/link.h"
#include "pipeline/transport/link/rdma/loopback.h"

namespace framewire::rdma {

/// A ring, registered with the NIC by the best way that is shown to work.
class RingRegistration {
 public:
  /// How the NIC knows the slots: by their own addresses, or from the first page of addresses on.
  enum class Addressing : std::uint8_t { own, from_zero };

  /// Throws NoDirectPath if the ring is on the GPU and no way works.
  RingRegistration(ibv_qp* connected, const Ring& ring, const LinkOptions& options, const LinkSetup& setup,
                   Addressing addressing = Addressing::own);

  std::uint64_t base() const { return base_; }
  const Ring& ring() const { return ring_; }
  const ibv_mr& region() const { return *region_; }
  const std::string& data_path() const { return data_path_; }

  /// Makes the NIC's completed writes visible to kernels, even those that were queued before.
  void make_visible();

 private:
  struct Obstacle {
    std::string reason;
    std::string remedy;
  };

  void register_on_gpu(const LinkSetup& setup);
  std::optional<Obstacle> try_dmabuf();
  std::optional<Obstacle> try_peermem();
  std::optional<Obstacle> prove();
  bool carries_pattern();
  unsigned access() const;
  bool flushes_by_reading() const;
  Obstacle refusal(const char* operation, int error, const char* usual_remedy) const;

  ibv_qp* connected_;
  const Ring& ring_;
  std::uint64_t base_;
  LinkRole role_;
  bool ring_in_use_;
  Gpu* gpu_ = nullptr;
  std::string data_path_ = "host";
  MemoryRegion region_;
  std::optional<Loopback> loopback_;
};

}  // namespace framewire::rdma
