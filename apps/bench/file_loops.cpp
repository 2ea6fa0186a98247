#include "apps/bench/file_loops.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <future>
#include <mutex>

#include "apps/bench/rate_meter.h"
#include "apps/process/signals.h"
#include "pipeline/base/core/error.h"
#include "pipeline/base/device/host_memory.h"
#include "stages/sources/test_pattern.h"

namespace framewire::bench {
namespace {

namespace fs = std::filesystem;

/// What direct I/O asks of lengths and offsets.
constexpr std::size_t kSectorBytes = 4 * kKiB;
constexpr std::size_t kLargestPiece = 32 * kMiB;

std::size_t piece_bytes(const FileLoop& loop, std::uint64_t most) {
  const std::size_t wanted = std::min(std::clamp(loop.frame_bytes, kMiB, kLargestPiece), most);
  return std::max(wanted / kSectorBytes, std::size_t{1}) * kSectorBytes;
}

UniqueFd open_file(const fs::path& path, int flags, bool direct) {
  UniqueFd file(::open(path.c_str(), flags | O_CLOEXEC, 0600));
  if (file.get() < 0) throw_errno("cannot open " + path.string());
  // A file system without direct I/O refuses, and its cache serves.
  if (direct) ::fcntl(file.get(), F_SETFL, O_DIRECT);
  return file;
}

/// Deals pieces to threads until there are no more, or the time is up, and times them.
class Pieces {
 public:
  Pieces(const FileLoop& loop, std::uint64_t count) : loop_(loop), count_(count), meter_(loop.seconds) {}

  /// Calls `move(thread, piece)` for each, and then `finish(thread)`. Returns pieces a second.
  template <class Move, class Finish>
  double rate(Move move, Finish finish) {
    const TimePoint start = Clock::now();
    deadline_ = start + from_seconds(loop_.seconds);
    std::vector<std::future<void>> threads;
    threads.reserve(loop_.threads);
    for (unsigned thread = 0; thread < loop_.threads; ++thread) {
      threads.push_back(std::async(std::launch::async, [&, thread] {
        for (std::uint64_t piece = next_++; is_wanted(piece); piece = next_++) {
          const TimePoint begun = Clock::now();
          move(thread, piece);
          const std::scoped_lock lock(mutex_);
          meter_.add(begun, Clock::now());
        }
        finish(thread);
      }));
    }
    for (auto& thread : threads) thread.get();
    return loop_.on_disk ? meter_.rate_over(start, Clock::now()) : meter_.steady_rate();
  }

 private:
  bool is_wanted(std::uint64_t piece) const {
    return piece == 0 || (piece < count_ && Clock::now() < deadline_ && !interrupted());
  }

  FileLoop loop_;
  std::uint64_t count_;
  TimePoint deadline_;
  std::atomic<std::uint64_t> next_{0};
  std::mutex mutex_;
  RateMeter meter_;
};

}  // namespace

double pwrite_loop(const FileLoop& loop, const Scratch& files, std::uint64_t most_bytes) {
  const std::size_t piece = piece_bytes(loop, most_bytes / loop.threads);
  // Noise, which no file system can compress, and as many frames of it as `generate` has.
  const TestPattern noise{.format = {{piece / sizeof(std::uint64_t)}, DType::u64}};
  const Buffer source = allocate_host(noise.distinct * piece);
  for (std::size_t i = 0; i < noise.distinct; ++i) noise.draw(i, source.data() + i * piece);
  struct Output {
    fs::path path;
    UniqueFd file;
    bool cached = false;
    std::uint64_t bytes = 0;
  };
  std::vector<Output> outputs(loop.threads);
  const std::vector<fs::path> folders = files.folders();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    Output& output = outputs[i];
    output.path = folders[i % folders.size()] / fmt::format("bare{}", i);
    output.file = open_file(output.path, O_WRONLY | O_CREAT | O_EXCL, loop.on_disk);
    output.cached = loop.on_disk && (::fcntl(output.file.get(), F_GETFL) & O_DIRECT) == 0;
  }
  const auto sync = [&](unsigned thread) {
    if (::fdatasync(outputs[thread].file.get()) != 0)
      throw_errno("cannot sync " + outputs[thread].path.string());
  };
  const auto append = [&](unsigned thread, std::uint64_t index) {
    Output& output = outputs[thread];
    for (auto rest = std::span(source.data() + index % noise.distinct * piece, piece); !rest.empty();) {
      const ssize_t done =
          ::pwrite(output.file.get(), rest.data(), rest.size(), static_cast<off_t>(output.bytes));
      if (done <= 0) throw_errno("cannot write " + output.path.string());
      output.bytes += static_cast<std::size_t>(done);
      rest = rest.subspan(static_cast<std::size_t>(done));
    }
    // Or the cache would take in a second what a slow disk needs minutes for.
    if (output.cached && output.bytes % kLargestPiece < piece) sync(thread);
  };
  return Pieces(loop, most_bytes / piece).rate(append, sync) * static_cast<double>(piece);
}

double pread_loop(const FileLoop& loop, const Scratch& files) {
  if (loop.on_disk) files.drop_from_cache();
  std::vector<fs::path> paths = files.files();
  const auto size_of_file = [](const fs::path& path) { return fs::file_size(path); };
  const std::uint64_t largest = size_of_file(std::ranges::max(paths, {}, size_of_file));
  const std::size_t piece = piece_bytes(loop, largest / 4);
  struct Place {
    std::uint64_t offset;
    std::size_t file;
  };
  std::vector<UniqueFd> opened;
  std::vector<Place> places;
  for (const fs::path& path : paths) {
    const std::uint64_t size = size_of_file(path);
    for (std::uint64_t offset = 0; offset == 0 ? size >= std::min(piece, largest) : offset + piece <= size;
         offset += piece)
      places.push_back({offset, opened.size()});
    opened.push_back(open_file(path, O_RDONLY, loop.on_disk));
  }
  // As frames were dealt to them, so that all the disks work at once.
  std::ranges::stable_sort(places, {}, &Place::offset);
  const Buffer target = allocate_host(loop.threads * piece);
  const auto fetch = [&](unsigned thread, std::uint64_t index) {
    const Place place = places[index % places.size()];
    const ssize_t done = ::pread(opened[place.file].get(), target.data() + thread * piece, piece,
                                 static_cast<off_t>(place.offset));
    if (done != static_cast<ssize_t>(std::min(piece, largest)))
      throw_errno("cannot read " + paths[place.file].string());
  };
  return Pieces(loop, loop.on_disk ? places.size() : UINT64_MAX).rate(fetch, [](unsigned /*thread*/) {}) *
         static_cast<double>(std::min(piece, largest));
}

}  // namespace framewire::bench
