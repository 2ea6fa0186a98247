#include "stages/recording/recording_lock.h"

#include <fcntl.h>

#include <thread>

#include "pipeline/base/core/fingerprint.h"
#include "pipeline/base/core/random.h"
#include "stages/formats/output_file.h"

namespace framewire {

RecordingLock::RecordingLock(const std::filesystem::path& first_part) {
  std::error_code error;
  create_directories(first_part.parent_path(), error);
  const std::filesystem::path target = weakly_canonical(absolute(first_part), error);
  const auto byte = static_cast<off_t>(Fingerprint().add(target.filename().native()).value()[0] >> 2);
  // A folder takes only shared locks, so each takes one and then looks for another's. Two that come at once
  // both give way, and try again.
  constexpr int kAttempts = 4;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    folder_ = UniqueFd(::open(target.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    struct flock lock{.l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    // In a folder that cannot be read, or on a file system without locks, there is no telling.
    if (!folder_ || ::fcntl(folder_.get(), F_OFD_SETLK, &lock) != 0) return;
    lock.l_type = F_WRLCK;
    if (::fcntl(folder_.get(), F_OFD_GETLK, &lock) != 0 || lock.l_type == F_UNLCK) return;
    folder_ = {};
    std::this_thread::sleep_for(std::chrono::microseconds(random_identity() % 5000));
  }
  throw_being_recorded(first_part);
}

}  // namespace framewire
