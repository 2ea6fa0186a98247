#pragma once

#include <filesystem>
#include <functional>
#include <span>

#include "pipeline/core/run_control.h"
#include "stages/formats/frame_file_spec.h"

namespace framewire {

/// Reads standard input ("-") or a named pipe, without ever keeping the run from stopping.
class PipeReader {
 public:
  static bool is_pipe(const std::filesystem::path& path);

  PipeReader(const std::filesystem::path& path, RunControl& control);

  /// Returns how much of `bytes` was filled before the input ended, or 0 if the run is stopping.
  std::size_t read(std::span<std::byte> bytes);

 private:
  std::filesystem::path path_;
  UniqueFd fd_;
  RunControl& control_;
  std::shared_ptr<Waker> waker_;
};

FrameFormat piped_format(const FrameFileSpec& spec);
/// Each call puts the pipe's next frame in host memory, or returns false. The number is the frame's index.
std::function<bool(std::uint64_t, std::byte*)> from_pipe(const FrameFileSpec& spec, RunControl& control);

}  // namespace framewire
