#pragma once

#include <algorithm>
#include <cstring>

#include "pipeline/base/device/gpu.h"
#include "tests/model/nic/pcie_peer.h"

namespace framewire::model {

/// Stands in for a NIC's DMA on a real GPU, with CUDA copies.
///
/// Work that waits for a doorbell blocks whatever allocates or waits for the whole GPU. So the stream and
/// the pinned buffer are made beforehand, and only that stream is ever waited for.
class CopyingDma final : public PciePeer {
 public:
  explicit CopyingDma(Gpu& gpu)
      : bounce_(gpu.allocate(kBounceBytes, Memory::pinned, false)), stream_(gpu.make_stream()) {}

  void dma_write(std::byte* address, std::span<const std::byte> bytes) override {
    for (std::size_t at = 0; at < bytes.size(); at += kBounceBytes) {
      const std::size_t piece = std::min(kBounceBytes, bytes.size() - at);
      std::memcpy(bounce_.data(), bytes.data() + at, piece);
      stream_->copy(address + at, bounce_.data(), piece);
      stream_->synchronize();
    }
  }

  void dma_read(const std::byte* address, std::span<std::byte> bytes) override {
    for (std::size_t at = 0; at < bytes.size(); at += kBounceBytes) {
      const std::size_t piece = std::min(kBounceBytes, bytes.size() - at);
      stream_->copy(bounce_.data(), address + at, piece);
      stream_->synchronize();
      std::memcpy(bytes.data() + at, bounce_.data(), piece);
    }
  }

  /// Each write has landed by the time that it returns.
  void land_writes() override {}
  std::optional<std::size_t> bar1_room() const override { return std::nullopt; }

 private:
  static constexpr std::size_t kBounceBytes = 2 * kMiB;

  Buffer bounce_;
  std::unique_ptr<Stream> stream_;
};

}  // namespace framewire::model
