#include "apps/bench/job_cases.h"

#include <fmt/core.h>

#include <algorithm>

#include "pipeline/base/core/parallel.h"

namespace framewire::bench {
namespace {

using From = Job::From;

std::string counted(unsigned writers) { return fmt::format("{} writer{}", writers, writers == 1 ? "" : "s"); }

/// 1,000, or fewer where those would crowd a frame. Too small a frame has none.
std::uint32_t spots_for(const Shape& shape) {
  constexpr std::uint64_t kSide = 24;
  constexpr std::uint64_t kFewest = 8;
  const std::uint64_t room = (shape[0] / kSide) * (shape[1] / kSide);
  return room < kFewest ? 0 : static_cast<std::uint32_t>(std::min<std::uint64_t>(room, 1000));
}

Case case_of(const Rig& rig, const Shape& shape, std::string group, std::string name, const Job& job) {
  const bool on_gpu = rig.near_gpu && job.from != From::memory;
  Case added = one_way(rig, rig.transports.front(), false, on_gpu, kMiB);
  // Frames come this way, since the folders are here.
  std::swap(added.near, added.far);
  for (trials::End* end : {added.near.data(), added.far.data()}) {
    end->shape = shape;
    end->counts = true;
    end->spots = job.split ? spots_for(shape) : 0;
  }
  added.far[0].codec = job.codec;
  if (job.from != From::link) added.far.clear();
  added.group = std::move(group);
  added.name = std::move(name);
  added.job = job;
  return added;
}

}  // namespace

std::vector<Case> job_cases(const Rig& rig, const Shape& shape, std::size_t folders, unsigned writers) {
  const auto fewest = static_cast<unsigned>(std::max<std::size_t>(folders, 2));
  const auto cores = static_cast<unsigned>(usable_cores());
  const unsigned most = writers > 0 ? writers : std::max(std::min(cores, 16U), fewest);
  // Compressed frames need fewer, and a job's other threads need cores too.
  const unsigned several = writers > 0 ? writers : std::max(std::min(cores / 2, 8U), fewest);
  const std::vector<unsigned> both = several == 1 ? std::vector{1U} : std::vector{several, 1U};

  std::vector<Case> cases;
  const auto add = [&](const char* group, std::string name, const Job& job) {
    cases.push_back(case_of(rig, shape, group, std::move(name), job));
  };
  for (const unsigned count : both)
    add("record", "bslz4, " + counted(count),
        {.from = From::link, .writers = count, .recorded_codec = Codec::bslz4});
  for (unsigned count = 1; count < most; count *= 2) {
    if (count == 1 || count >= folders) add("record", "raw, " + counted(count), {.writers = count});
  }
  add("record", "raw, " + counted(most), {.writers = most});
  add("decode", "bslz4 from the link", {.from = From::link, .codec = Codec::bslz4, .has_steps = true});
  for (const unsigned count : both) {
    add("replay", "bslz4 of " + counted(count),
        {.from = From::file, .codec = Codec::bslz4, .read_writers = count, .has_steps = true});
  }
  add("replay", "npy", {.from = From::file, .has_steps = true});
  add("file-to-file", "npy", {.from = From::file, .has_steps = true, .writers = several});
  add("file-to-file", "bslz4",
      {.from = From::file,
       .codec = Codec::bslz4,
       .read_writers = several,
       .has_steps = true,
       .writers = several});
  if (spots_for(shape) == 0) return cases;
  for (const auto& [name, split] : {std::pair{"unsplit", Job::Split::none}, {"bbox", Job::Split::bbox}}) {
    add("diffraction", name,
        {.from = From::link,
         .codec = Codec::bslz4,
         .split = split,
         .writers = several,
         .recorded_codec = Codec::bslz4});
  }
  return cases;
}

}  // namespace framewire::bench
