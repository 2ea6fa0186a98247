#include "stages/program/lent_ring.h"

#include <cstring>

#include "pipeline/base/device/gpu.h"

namespace framewire {

LentRing::LentRing(const Ring& ring, StreamInfo stream, Device& device)
    : ring_(ring.buffer().shared(), ring.frame_bytes(), ring.slots()),
      stream_(std::move(stream)),
      gpu_(device.gpu()),
      fences_(ring.slots()) {
  if (gpu_ == nullptr) return;
  gpu_index_ = gpu_->properties().index;
  own_stream_ = gpu_->make_stream();
  cuda_stream_ = own_stream_->native();
}

LentRing::~LentRing() {
  const Ownership programs_gpu = own_stream_ ? keep_current_gpu() : nullptr;
  own_stream_.reset();
  ring_ = {};
}

void LentRing::copy_in(std::uint32_t index, const void* source) const {
  if (!own_stream_) {
    std::memcpy(slot(index), source, ring_.frame_bytes());
    return;
  }
  const Ownership programs_gpu = keep_current_gpu();
  own_stream_->copy(slot(index), source, ring_.frame_bytes());
  own_stream_->synchronize();
}

void LentRing::note_work(std::uint32_t index, StreamsAtWork streams) {
  if (gpu_ == nullptr || streams.empty()) return;
  const Ownership programs_gpu = keep_current_gpu();
  Fences& fences = fences_[index];
  for (void* stream : streams) {
    if (fences.pending == fences.made.size()) fences.made.push_back(gpu_->make_fence());
    gpu_->record_on(stream, *fences.made[fences.pending]);
    ++fences.pending;
  }
}

bool LentRing::work_is_done(std::uint32_t index) {
  Fences& fences = fences_[index];
  if (fences.pending == 0) return true;
  const Ownership programs_gpu = keep_current_gpu();
  gpu_->select();
  while (fences.pending > 0 && fences.made[fences.pending - 1]->reached()) --fences.pending;
  return fences.pending == 0;
}

}  // namespace framewire
