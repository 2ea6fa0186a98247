#include <fmt/core.h>

#include <algorithm>

#include "framewire/framewire.h"
#include "pipeline/base/core/text.h"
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
const std::vector<Field>& Loan::fields() const { return ring().stream().fields; }
const std::string& Loan::stream_name() const { return ring().stream().name; }
const TextMap& Loan::metadata() const { return ring().stream().metadata; }
const TextMap& Loan::attributes() const { return ring().stream().attributes; }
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
  if (format().is_table()) throw InputError("these frames are tables, not arrays; use table()");
  if (element_bytes != size_of(format().dtype)) {
    throw InputError(fmt::format("the frames are {}, whose elements take {} bytes and not {}",
                                 to_string(format()), size_of(format().dtype), element_bytes));
  }
  return memory();
}

std::size_t Loan::place_of_field(std::string_view name) const {
  if (const auto place = find_field(fields(), name)) return *place;
  std::vector<std::string> names;
  for (const Field& field : fields()) names.push_back(field.name);
  throw InputError(fmt::format(
      "the stream has no field '{}'; {}", name,
      names.empty() ? "its source or its sink declares them under 'fields'" : suggestion(name, names)));
}

}  // namespace framewire
