#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "framewire/format.h"
#include "stages/formats/input_file.h"
#include "stages/formats/scratch_pool.h"

namespace framewire {

/// The work of reading some of an array, once its reader has found where that lies. It needs nothing more of
/// the reader, and its tasks may run on any threads, all at once.
///
/// It explains no failure. Reading the same bytes in the usual way does.
class Fetch {
 public:
  /// Throws if it fails.
  using Work = std::function<void(std::byte* to, const ScratchPool& scratch)>;

  /// How much it gives so far. Whatever is added follows that.
  std::size_t bytes() const { return bytes_; }
  std::size_t tasks() const { return tasks_.size(); }

  /// Adds bytes that lie in `file` as they will in memory, or as big-endian numbers of the type `swapped`.
  void add_stored(const InputFile& file, Range stored, std::optional<DType> swapped = std::nullopt);
  /// Adds `bytes`, which the tasks of `works` fill between them from `file`.
  void add(const InputFile& file, std::size_t bytes, std::vector<Work> works);
  /// Adds `bytes`, which one task makes of all that `stored` gives.
  void add_converted(Fetch stored, std::size_t bytes,
                     std::function<void(std::span<const std::byte> stored, std::byte* to)> convert);
  /// `work` gets the whole, when all tasks are done.
  void end_with(Work work) { last_ = std::move(work); }
  /// For what only the reader's thread may do after that, such as to ask whether the file has changed.
  void add_check(std::function<void()> check) { checks_.push_back(std::move(check)); }

  // `to` is where the whole goes.
  void run_task(std::size_t task, std::byte* to, const ScratchPool& scratch) const;
  void end(std::byte* to, const ScratchPool& scratch) const;
  /// All tasks and the end, on this thread.
  void run(std::byte* to, const ScratchPool& scratch) const;
  void check() const;

  /// It keeps its files open. To add one more than this throws an InputError.
  static constexpr std::size_t kMostFiles = 4;

 private:
  struct Task {
    std::size_t at = 0;
    Work work;
  };

  void keep_open(const InputFile& file);

  std::size_t bytes_ = 0;
  std::vector<Task> tasks_;
  Work last_;
  std::vector<std::function<void()>> checks_;
  std::vector<InputFile> files_;
};

}  // namespace framewire
