#pragma once

#include <filesystem>

#include "pipeline/base/core/unique_fd.h"

namespace framewire {

/// Keeps this host's other recorders from a path, from before its first file is made until its last has its
/// final name. It is a lock on one byte of the folder, so it leaves nothing behind. Between hosts there are
/// only the locks on the files themselves.
class RecordingLock {
 public:
  /// Makes missing folders. Throws an InputError if another recorder has it.
  explicit RecordingLock(const std::filesystem::path& first_part);

 private:
  UniqueFd folder_;
};

}  // namespace framewire
