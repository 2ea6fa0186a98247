#pragma once

#include <cstddef>
#include <optional>
#include <span>

namespace framewire::model {

/// A GPU as the NIC sees it. The NIC makes one call at a time.
class PciePeer {
 public:
  virtual ~PciePeer() = default;

  virtual void dma_write(std::byte* address, std::span<const std::byte> bytes) = 0;
  virtual void dma_read(const std::byte* address, std::span<std::byte> bytes) = 0;
  /// A strictly ordered read is on its way, and pushes earlier writes ahead of it.
  virtual void land_writes() = 0;
  /// How much of its memory can be registered at once, if there is a limit.
  virtual std::optional<std::size_t> bar1_room() const = 0;
};

}  // namespace framewire::model
