#include "apps/bench/scratch.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <mntent.h>
#include <spawn.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <memory>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/parallel.h"
#include "pipeline/base/core/text.h"
#include "pipeline/base/device/host_memory.h"

namespace framewire::bench {
namespace {

namespace fs = std::filesystem;

/// Half a second at the rate of memory. More only takes longer to free.
constexpr std::uint64_t kMostInMemory = 24 * kGiB;

/// That of the innermost mount that holds `folder`, which has no links in it.
std::string file_system_of(const fs::path& folder) {
  std::string type = "unknown";
  const std::unique_ptr<FILE, int (*)(FILE*)> mounts(::setmntent("/proc/self/mounts", "re"), ::endmntent);
  std::array<char, 16 * kKiB> line{};
  std::size_t longest = 0;
  for (mntent mount{}; mounts && ::getmntent_r(mounts.get(), &mount, line.data(), line.size()) != nullptr;) {
    const fs::path point = mount.mnt_dir;
    if (std::ranges::mismatch(point, folder).in1 != point.end() || point.native().size() < longest) continue;
    longest = point.native().size();
    type = mount.mnt_type;
  }
  return type;
}

std::vector<fs::path> files_in(const fs::path& folder, std::error_code& error) {
  std::vector<fs::path> files;
  for (fs::directory_iterator next(folder, error); !error && next != fs::directory_iterator();
       next.increment(error))
    files.push_back(next->path());
  return files;
}

/// Returns -1 if there is no shell, which leaves only the usual removal.
pid_t start_sweeper(const fs::path& folder, int lifeline) {
  std::array<std::string, 4> words{"sh", "-c", R"(read -r _; exec rm -rf -- "$0")", folder};
  std::array<char*, 5> arguments{};
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, lifeline, STDIN_FILENO);
  // In a group of its own, out of reach of a signal to ours.
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t sweeper = -1;
  const int error = ::posix_spawn(&sweeper, "/bin/sh", &actions, &attributes, arguments.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  return error == 0 ? sweeper : -1;
}

}  // namespace

Folder describe_folder(const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::canonical(path, error);
  struct statfs facts{};
  if (error || !fs::is_directory(real, error) || ::statfs(real.c_str(), &facts) != 0)
    throw InputError(fmt::format("'{}' is not a folder; make it first", printable(path.string())));
  if (::access(real.c_str(), W_OK | X_OK) != 0)
    throw InputError(
        fmt::format("this user may not write in '{}'; name another folder", printable(path.string())));
  Folder folder{real, file_system_of(real), facts.f_type == TMPFS_MAGIC || facts.f_type == RAMFS_MAGIC,
                facts.f_bavail * static_cast<std::uint64_t>(facts.f_bsize) / 2};
  if (folder.in_memory) {
    // One with no limit of its own says that it has no blocks.
    const std::uint64_t most = std::min<std::uint64_t>(available_host_bytes() / 4, kMostInMemory);
    folder.room_bytes = facts.f_blocks == 0 ? most : std::min(folder.room_bytes, most);
  }
  return folder;
}

Folder default_folder() {
  if (::access("/dev/shm", W_OK) == 0) {
    if (Folder memory = describe_folder("/dev/shm"); memory.room_bytes >= 2 * kGiB) return memory;
  }
  return describe_folder(fs::temp_directory_path());
}

ScratchFolder::ScratchFolder(const fs::path& parent) : folder_(parent) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("cannot make a pipe");
  const UniqueFd read_end(ends[0]);
  lifeline_ = UniqueFd(ends[1]);
  sweeper_ = start_sweeper(path(), read_end.get());
}

ScratchFolder::~ScratchFolder() {
  // Freeing gigabytes of memory takes one thread seconds.
  std::error_code error;
  const std::vector<fs::path> files = files_in(path(), error);
  parallel_for(files.size(), [&](std::size_t i) { ::unlink(files[i].c_str()); });
  if (sweeper_ < 0) return;
  ::kill(sweeper_, SIGKILL);
  ::waitpid(sweeper_, nullptr, 0);
}

Scratch::Scratch(const std::vector<Folder>& folders) {
  for (const Folder& folder : folders) folders_.emplace_back(folder.path);
}

std::vector<fs::path> Scratch::folders() const {
  std::vector<fs::path> paths;
  std::ranges::transform(folders_, std::back_inserter(paths), &ScratchFolder::path);
  return paths;
}

std::vector<fs::path> Scratch::files() const {
  std::vector<fs::path> all;
  for (const ScratchFolder& folder : folders_) {
    std::error_code error;
    std::ranges::move(files_in(folder.path(), error), std::back_inserter(all));
    if (error) throw fs::filesystem_error("cannot list the folder", folder.path(), error);
  }
  return all;
}

std::uint64_t Scratch::bytes() const {
  std::uint64_t total = 0;
  for (const fs::path& file : files()) total += fs::file_size(file);
  return total;
}

void Scratch::drop_from_cache() const {
  for (const fs::path& path : files()) {
    const UniqueFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (file.get() < 0 || ::fdatasync(file.get()) != 0) throw_errno("cannot sync " + path.string());
    ::posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED);
  }
}

}  // namespace framewire::bench
