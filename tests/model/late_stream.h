#pragma once

#include "tests/model/fake_gpu.h"

namespace framewire::model {

/// A stream that copies only once somebody waits for it, so that whoever forgets to wait gets stale bytes.
std::unique_ptr<GpuStream> make_late_stream(FakeGpu& gpu);
std::unique_ptr<Fence> make_late_fence();

}  // namespace framewire::model
