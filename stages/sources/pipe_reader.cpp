#include "stages/sources/pipe_reader.h"

#include <fcntl.h>
#include <fmt/core.h>

#include "stages/formats/input_file.h"

namespace framewire {

bool PipeReader::is_pipe(const std::filesystem::path& path) {
  std::error_code error;
  return path == "-" || std::filesystem::is_fifo(path, error) ||
         std::filesystem::is_character_file(path, error);
}

PipeReader::PipeReader(const std::filesystem::path& path, RunControl& control)
    : path_(path),
      fd_(path == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                      : ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)),
      control_(control),
      waker_(control.make_waker()) {
  if (!fd_) throw_bad_file(path_, "cannot be opened: " + errno_text(errno));
  // A larger pipe takes fewer system calls a frame; any other kind of input refuses.
  ::fcntl(fd_.get(), F_SETPIPE_SZ, 1 << 20);
}

bool PipeReader::read(std::span<std::byte> bytes) {
  for (std::size_t done = 0; done < bytes.size();) {
    if (control_.stopping()) return false;
    if (!is_ready(fd_.get(), POLLIN)) {
      SleepPlan plan;
      plan.watch(fd_.get());
      waker_->sleep(std::move(plan));
      continue;
    }
    const ssize_t count = ::read(fd_.get(), bytes.data() + done, bytes.size() - done);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) continue;
    if (count < 0) throw_bad_file(path_, "cannot be read: " + errno_text(errno));
    if (count == 0 && done == 0) return false;
    if (count == 0) {
      throw_bad_file(path_,
                     fmt::format("is no whole number of frames: it ended {} bytes into a frame of {}; check "
                                 "'shape', 'dtype' and 'offset'",
                                 done, bytes.size()));
    }
    done += static_cast<std::size_t>(count);
  }
  return true;
}

FrameFormat piped_format(const FrameFileSpec& spec) {
  return AxisOrder(spec.raw_format(), spec.axes).format();
}

std::function<bool(std::uint64_t, std::byte*)> from_pipe(const FrameFileSpec& spec, RunControl& control) {
  const std::size_t frame_bytes = spec.raw_format().bytes();
  return [pipe = std::make_shared<PipeReader>(spec.path, control), frame_bytes,
          order = AxisOrder(spec.raw_format(), spec.axes),
          to_skip = spec.offset + spec.frames.first * frame_bytes](std::uint64_t /*index*/,
                                                                   std::byte* frame) mutable {
    for (; to_skip > 0; to_skip -= std::min(to_skip, frame_bytes)) {
      if (!pipe->read({frame, std::min(to_skip, frame_bytes)})) return false;
    }
    if (!pipe->read(order.begin(frame))) return false;
    order.end(frame);
    return true;
  };
}

}  // namespace framewire
