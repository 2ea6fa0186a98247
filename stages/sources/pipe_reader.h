#pragma once

#include <filesystem>
#include <span>

#include "framewire/source.h"
#include "pipeline/base/core/run_control.h"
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
std::unique_ptr<Filler> make_piped_frames(const FrameFileSpec& spec, RunControl& control, Device& device);

}  // namespace framewire
