#include "pipeline/frame/format.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "pipeline/core/error.h"
#include "pipeline/core/limits.h"
#include "pipeline/core/text.h"

namespace framewire {

std::string to_string(const Shape& shape) {
  std::vector<std::string> axes;
  axes.reserve(shape.size());
  for (const std::uint64_t axis : shape) axes.push_back(std::to_string(axis));
  return join(axes, " x ");
}

std::uint64_t element_count(const Shape& shape) {
  if (std::ranges::find(shape, 0U) != shape.end()) return 0;
  std::uint64_t count = 1;
  for (const std::uint64_t axis : shape) {
    if (__builtin_mul_overflow(count, axis, &count)) return std::numeric_limits<std::uint64_t>::max();
  }
  return count;
}

void FrameFormat::validate() const {
  if (shape.empty() || shape.size() > kMaxRank) {
    throw InputError(fmt::format("a frame has 1 to {} axes, not {}", kMaxRank, shape.size()));
  }
  if (elements() == 0) throw InputError(fmt::format("a frame of {} is empty", to_string(shape)));
  if (elements() > kMaxFrameBytes / size_of(dtype)) {
    throw InputError(fmt::format("a frame of {} is over the limit of {}; use smaller frames",
                                 to_string(*this), human_bytes(kMaxFrameBytes)));
  }
}

std::string to_string(const FrameFormat& format) {
  return fmt::format("{} {}", to_string(format.shape), name_of(format.dtype));
}

}  // namespace framewire
