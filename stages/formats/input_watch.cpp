#include "stages/formats/input_watch.h"

#include <algorithm>

#include "pipeline/base/core/limits.h"
#include "stages/formats/fetch.h"
#include "stages/formats/hdf5_writer/file_head.h"

namespace framewire {
namespace {

/// Spread over the file, but for its header and its last link, which change as it grows.
std::vector<FileSample> samples_across(const std::filesystem::path& file, std::uint64_t size) {
  constexpr std::uint64_t kSamples = 8;
  const std::uint64_t first = std::min<std::uint64_t>(kKiB, size / 2);
  const std::uint64_t end = std::max(first, size - std::min<std::uint64_t>(size, 16));
  const std::uint64_t step = std::max<std::uint64_t>((end - first) / kSamples, 4 * kKiB);
  std::vector<FileSample> samples;
  for (std::uint64_t at = first; at < end; at += step) samples.push_back(sample_of(file, {at, end - at}));
  return samples;
}

class WatchedReader final : public ArrayReader {
 public:
  WatchedReader(std::unique_ptr<ArrayReader> array, std::shared_ptr<InputWatch> watch,
                std::vector<std::filesystem::path> files)
      : array_(std::move(array)), watch_(std::move(watch)), files_(std::move(files)) {
    const ArrayFacts& facts = *array_;
    ArrayFacts::operator=(facts);
  }

  void read(std::uint64_t offset, std::span<std::byte> bytes) override {
    array_->read(offset, bytes);
    for (const std::filesystem::path& file : files_) watch_->check(file);
  }

  bool locate(Range bytes, Fetch& fetch) override {
    for (const std::filesystem::path& file : files_)
      fetch.add_check([watch = watch_, file] { watch->check(file); });
    return array_->locate(bytes, fetch);
  }

 private:
  std::unique_ptr<ArrayReader> array_;
  std::shared_ptr<InputWatch> watch_;
  std::vector<std::filesystem::path> files_;
};

}  // namespace

void InputWatch::add(const std::filesystem::path& file, Kind kind) {
  Seen seen{.kind = kind};
  if (files_.contains(file.native()) || ::stat(file.c_str(), &seen.facts) != 0 ||
      !S_ISREG(seen.facts.st_mode))
    return;
  if (kind == Kind::plain)
    seen.samples = samples_across(file, static_cast<std::uint64_t>(seen.facts.st_size));
  files_.emplace(file.native(), std::move(seen));
}

void InputWatch::expect_growth(const std::filesystem::path& file) {
  if (const auto seen = files_.find(file.native()); seen != files_.end()) seen->second.grows = true;
}

void InputWatch::check(const std::filesystem::path& file) {
  const auto entry = files_.find(file.native());
  struct stat now{};
  // One that has been deleted or moved is still read as it was, for as long as it is open.
  if (entry == files_.end() || ::stat(file.c_str(), &now) != 0) return;
  Seen& seen = entry->second;
  const auto mark = [](const struct stat& facts) {
    return std::tuple(facts.st_ino, facts.st_size, facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec);
  };
  if (mark(now) == mark(seen.facts)) return;
  if (!has_only_grown(file, seen, now))
    throw_bad_file(file, "has changed since the stream began; run again once it is finished");
  seen.facts = now;
  seen.grows = true;
}

bool InputWatch::has_only_grown(const std::filesystem::path& file, const Seen& seen, const struct stat& now) {
  if (now.st_ino != seen.facts.st_ino) return false;
  // Our own writer gives up a hole when it closes the file.
  if (seen.kind == Kind::hdf5)
    return seen.grows && (now.st_size >= seen.facts.st_size ||
                          hdf5::FileHead::claimed_bytes(file) == static_cast<std::uint64_t>(now.st_size));
  return (now.st_size > seen.facts.st_size || (seen.grows && now.st_size == seen.facts.st_size)) &&
         std::ranges::all_of(seen.samples,
                             [&](const FileSample& sample) { return has_sample(file, sample); });
}

std::unique_ptr<ArrayReader> read_watched(std::unique_ptr<ArrayReader> array,
                                          std::shared_ptr<InputWatch> watch,
                                          std::vector<std::filesystem::path> files) {
  return std::make_unique<WatchedReader>(std::move(array), std::move(watch), std::move(files));
}

}  // namespace framewire
