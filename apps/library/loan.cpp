#include <fmt/core.h>

#include <algorithm>

#include "framewire/framewire.h"
#include "stages/program/lent_ring.h"

namespace framewire {

Loan& Loan::operator=(Loan&& other) noexcept {
  ring_ = std::move(other.ring_);
  slot_ = std::exchange(other.slot_, std::nullopt);
  streams_ = std::move(other.streams_);
  return *this;
}

const LentRing& Loan::ring() const {
  if (!ring_) throw InputError("this frame was moved to another object; use that one");
  return *ring_;
}

const FrameFormat& Loan::format() const { return ring().stream().format; }
bool Loan::on_gpu() const { return ring().on_gpu(); }
int Loan::gpu_index() const { return ring().gpu_index(); }

void* Loan::stream() {
  used_on(ring().cuda_stream());
  return ring().cuda_stream();
}

void Loan::used_on(void* stream) {
  memory();
  if (std::ranges::find(streams_, stream) == streams_.end()) streams_.push_back(stream);
}

std::byte* Loan::memory() const {
  if (!slot_) throw InputError("this frame has been published or released, so its memory is no longer yours");
  return ring().slot(*slot_);
}

std::byte* Loan::memory_of(std::size_t element_bytes) const {
  if (element_bytes != size_of(format().dtype)) {
    throw InputError(fmt::format("the frames are {}, whose elements take {} bytes and not {}",
                                 to_string(format()), size_of(format().dtype), element_bytes));
  }
  return memory();
}

}  // namespace framewire
