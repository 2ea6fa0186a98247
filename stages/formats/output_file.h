#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "pipeline/base/core/run_control.h"
#include "pipeline/base/core/unique_fd.h"
#include "stages/formats/write_behind.h"
#include "stages/formats/write_route.h"

namespace framewire {

[[noreturn]] void throw_cannot_write(const std::filesystem::path& path, int error);
[[noreturn]] void throw_exists(const std::filesystem::path& path);
[[noreturn]] void throw_being_recorded(const std::filesystem::path& path);
enum class ReadableBy : std::uint8_t { anyone, owner };
/// Whoever reads it finds all of the old text or all of the new.
void replace_small_file(const std::filesystem::path& path, std::string_view text, bool sync,
                        ReadableBy readers = ReadableBy::anyone);
void sync_folder_of(const std::filesystem::path& path);

/// A file being recorded, which can go back to its last checkpoint. So when the disk fills, what it
/// holds is whole and still opens. If another program deletes or cuts it, the next checkpoint throws a
/// FramesLost.
class OutputFile {
 public:
  /// Makes missing folders. Without `overwrite`, a file that exists is an InputError, as is one
  /// that another process is recording.
  /// Waiting on a pipe ends with an error once `control` has halted.
  OutputFile(std::filesystem::path path, bool overwrite, const RunControl* control = nullptr);

  /// Opens a file to go on with it, as it is or empty if it is missing. Throws an InputError if another
  /// process is writing it.
  static std::unique_ptr<OutputFile> reopen(std::filesystem::path path);
  static bool is_being_recorded(const std::filesystem::path& path);
  /// Before anything is written to a file that was reopened: drops all but its first `bytes`.
  void cut_to(std::uint64_t bytes);

  /// Its size, or less if some stretch never reached the disk.
  std::uint64_t end_before_holes() const;

  const std::filesystem::path& path() const { return path_; }
  std::uint64_t size() const { return written_ + buffer_.size(); }
  WriteRoute& route() { return route_; }

  void append(std::span<const std::byte> bytes);
  void append(std::string_view text) { append(std::as_bytes(std::span(text))); }
  /// The same, but after any padding that direct I/O needs. Returns where they are.
  std::uint64_t append_anywhere(std::span<const std::byte> bytes);
  void write_at(std::uint64_t offset, std::span<const std::byte> bytes);
  /// Returns how many bytes there were.
  std::size_t read_at(std::uint64_t offset, std::span<std::byte> bytes);

  /// Lengthens the file by a hole, which size() does not count and close() removes. Returns whether it could.
  bool extend_to(std::uint64_t bytes);

  /// Hands everything to the operating system.
  void flush();
  /// Keeps all that has been flushed, whatever happens later.
  void checkpoint();
  /// Throws a FramesLost unless its path still leads to it.
  void check_in_place() const;
  /// Undoes what came after the last checkpoint. A file that was extended stays as long.
  void roll_back();
  /// Rolls back, puts the rest on disk, and closes. A file that never
  /// reached a checkpoint is removed.
  void close();

 private:
  /// Whether bytes must follow the last directly, or are padded to suit direct I/O while that is in use.
  enum class Placement : std::uint8_t { fixed, padded };

  struct Overwritten {
    std::uint64_t offset;
    std::vector<std::byte> bytes;
  };

  explicit OutputFile(std::filesystem::path path) : path_(std::move(path)) {}

  bool try_lock() const;
  void lock() const;
  bool is_in_place() const;
  void check_whole();
  void append_as(std::span<const std::byte> bytes, Placement placement);
  void append_by_route(std::span<const std::byte> bytes);
  void write_now(std::uint64_t offset, std::span<const std::byte> bytes, bool direct = false);
  bool set_flags(int flags);
  void write_behind();
  void wait_for_reader() const;
  [[noreturn]] void fail(int error) const { throw_cannot_write(path_, error); }

  std::filesystem::path path_;
  const RunControl* control_ = nullptr;
  UniqueFd fd_;
  /// Once the file is long.
  std::unique_ptr<WriteBehind> behind_;
  /// Else a pipe or a device, which can only be appended to.
  bool regular_ = true;
  std::vector<std::byte> buffer_;
  std::uint64_t written_ = 0;
  std::uint64_t kept_ = 0;
  bool has_checkpoint_ = false;
  /// Not 0 if it has been extended.
  std::uint64_t extended_to_ = 0;
  /// O_APPEND and O_DIRECT, as they are set.
  int flags_ = 0;
  WriteRoute route_;
  /// Since its size was last found right.
  std::uint64_t appended_ = 0;
  /// What another program has done to it.
  std::string damage_;
  std::vector<Overwritten> undo_;
};

}  // namespace framewire
