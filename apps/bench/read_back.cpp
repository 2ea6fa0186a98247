#include "apps/bench/read_back.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/limits.h"
#include "stages/formats/frame_file.h"

namespace framewire::bench {
namespace {

/// Runs of frames at the start, in the middle and at the end. Writers take turns, so a run meets several.
std::vector<std::uint64_t> sample_of(std::uint64_t frames, std::size_t frame_bytes) {
  const std::uint64_t run = std::clamp<std::uint64_t>(kGiB / 3 / frame_bytes, 1, 1000);
  std::vector<std::uint64_t> sample;
  for (const std::uint64_t first : {std::uint64_t{0}, frames / 2, frames - std::min(run, frames)}) {
    for (std::uint64_t index = std::max(first, sample.empty() ? 0 : sample.back() + 1);
         index < std::min(first + run, frames); ++index)
      sample.push_back(index);
  }
  return sample;
}

}  // namespace

std::uint64_t read_back(const std::filesystem::path& recording, std::uint64_t frames,
                        const TestPattern& pattern, std::uint64_t period, const ImagingJob* steps) {
  FrameFile file(FrameFileSpec{.path = recording});
  const FrameFormat format = steps != nullptr ? steps->output_format() : pattern.format;
  if (file.frames() != frames || file.format() != format) {
    throw RunError(fmt::format("the recording has {} frames of {}, and not {} of {}", file.frames(),
                               to_string(file.format()), frames, to_string(format)));
  }
  std::vector<std::uint64_t> sample = sample_of(frames, pattern.format.bytes());
  const auto image_of = [&](std::uint64_t index) { return index % period % pattern.distinct; };
  std::ranges::stable_sort(sample, {}, image_of);
  std::vector<std::uint16_t> sent(pattern.format.elements());
  auto* sent_bytes = reinterpret_cast<std::byte*>(sent.data());
  std::vector<float> found(round_up(format.bytes(), sizeof(float)) / sizeof(float));
  std::uint64_t drawn = UINT64_MAX;
  for (const std::uint64_t index : sample) {
    if (std::exchange(drawn, image_of(index)) != image_of(index)) pattern.draw(drawn, sent_bytes);
    pattern.stamp(index % period, sent_bytes);
    file.read(index, reinterpret_cast<std::byte*>(found.data()));
    if (steps != nullptr ? !steps->is_output_for(sent, found)
                         : std::memcmp(found.data(), sent_bytes, format.bytes()) != 0)
      throw RunError(fmt::format("frame {} of the recording has wrong pixels", index));
  }
  return sample.size();
}

}  // namespace framewire::bench
