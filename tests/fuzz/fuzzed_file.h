#pragma once

#include <fmt/core.h>

#include <fstream>

#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/log.h"
#include "stages/formats/fetch.h"
#include "stages/formats/frame_file.h"

namespace framewire {

inline std::filesystem::path saved_as(const char* extension, std::span<const std::byte> bytes) {
  std::filesystem::path path = fmt::format("fuzzed-{}.{}", ::getpid(), extension);
  std::ofstream(path, std::ios::binary)
      .write(reinterpret_cast<const char*>(bytes.data()), static_cast<std::streamsize>(bytes.size()));
  return path;
}

/// Or the first, of a file that ends early.
inline void read_last_frame(const std::filesystem::path& path) {
  const auto read = [&](FrameSelection frames) {
    FrameFile file({.path = path, .frames = frames});
    // A few compressed bytes may rightly stand for a frame that is slow to make.
    if (file.format().bytes() > 16 * kMiB) return;
    std::vector<std::byte> frame(file.format().bytes());
    try {
      if (Fetch fetch; file.locate(file.frames() - 1, fetch)) fetch.run(frame.data(), ScratchPool());
    } catch (const InputError& error) {
      log::debug("{}", error.what());
    }
    file.read(file.frames() - 1, frame.data());
  };
  try {
    read({});
  } catch (const InputError&) {
    read({0, 1});
  }
}

}  // namespace framewire
