#include "stages/formats/fetch.h"

#include <algorithm>

#include "pipeline/base/core/limits.h"
#include "stages/formats/array_io.h"

namespace framewire {

void Fetch::add_stored(const InputFile& file, Range stored, std::optional<DType> swapped) {
  // Threads share a large frame, so that a few slots keep them all at work.
  constexpr std::size_t kLargestPiece = 4 * kMiB;
  const std::size_t pieces = std::max<std::size_t>(1, round_up(stored.count, kLargestPiece) / kLargestPiece);
  const std::size_t step = round_up(stored.count / pieces + 1, 4 * kKiB);
  std::vector<Work> works;
  for (std::size_t at = 0; at < stored.count; at += step) {
    works.emplace_back([file, offset = stored.first + at, at, count = std::min(step, stored.count - at),
                        swapped](std::byte* to, const ScratchPool& /*scratch*/) {
      file.read(offset, {to + at, count});
      if (swapped) swap_byte_order({to + at, count}, *swapped);
    });
  }
  add(file, stored.count, std::move(works));
}

void Fetch::add(const InputFile& file, std::size_t bytes, std::vector<Work> works) {
  keep_open(file);
  for (Work& work : works) tasks_.push_back({bytes_, std::move(work)});
  bytes_ += bytes;
}

void Fetch::add_converted(Fetch stored, std::size_t bytes,
                          std::function<void(std::span<const std::byte>, std::byte*)> convert) {
  for (const InputFile& file : stored.files_) keep_open(file);
  std::ranges::move(std::exchange(stored.checks_, {}), std::back_inserter(checks_));
  tasks_.push_back({bytes_, [stored = std::move(stored), convert = std::move(convert)](
                                std::byte* to, const ScratchPool& scratch) {
                      const ScratchPool::Loan room = scratch.borrow(stored.bytes());
                      stored.run(room.bytes.data(), scratch);
                      convert(room.bytes, to);
                    }});
  bytes_ += bytes;
}

void Fetch::run_task(std::size_t task, std::byte* to, const ScratchPool& scratch) const {
  tasks_[task].work(to + tasks_[task].at, scratch);
}

void Fetch::end(std::byte* to, const ScratchPool& scratch) const {
  if (last_) last_(to, scratch);
}

void Fetch::run(std::byte* to, const ScratchPool& scratch) const {
  for (std::size_t task = 0; task < tasks(); ++task) run_task(task, to, scratch);
  end(to, scratch);
}

void Fetch::check() const {
  for (const auto& one : checks_) one();
}

void Fetch::keep_open(const InputFile& file) {
  if (std::ranges::any_of(files_, [&](const InputFile& kept) { return kept.is_copy_of(file); })) return;
  if (files_.size() == kMostFiles)
    throw InputError("a frame is spread over too many files to keep them open");
  files_.push_back(file);
}

}  // namespace framewire
