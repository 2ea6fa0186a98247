#pragma once

#include <functional>
#include <memory>

#include "framewire/device.h"
#include "stages/sources/roce/layout.h"

namespace framewire::roce {

/// What a frame's copy holds.
struct Findings {
  /// As zlib gives it.
  std::uint32_t crc = 0;
  bool has_mark = false;
  /// Good until the next call.
  std::span<const std::byte> trailer{};
  /// Whether the trailer was another after the copy than before.
  bool trailer_changed = false;
};

/// Takes frames out of the slots that the NIC writes. The sender may come round to one at any moment, so only
/// the copy is judged. Each call blocks.
class Unloader {
 public:
  virtual ~Unloader() = default;
  /// Copies the frame, and then sets the slot's marks anew. `copy` is a slot of a Ring.
  virtual Findings unload(std::byte* slot, std::byte* copy) = 0;
  virtual void set_marks(std::byte* slot) = 0;
  virtual bool has_all_marks(std::byte* slot) = 0;
};

std::unique_ptr<Unloader> make_host_unloader(const Layout& layout, std::uint64_t mark);
/// For copies on the GPU, of slots that are there too or pinned.
std::unique_ptr<Unloader> make_cuda_unloader(const Layout& layout, std::uint64_t mark, Gpu& gpu);

/// Used in place of those, if the ProcessScope has one under this name: for a GPU that is not CUDA's.
using UnloaderFactory = std::function<std::unique_ptr<Unloader>(const Layout&, std::uint64_t mark)>;
inline constexpr const char* kUnloaderFactory = "roce unloader";

}  // namespace framewire::roce
