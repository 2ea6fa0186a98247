#pragma once

#include "pipeline/engine/assembly.h"
#include "pipeline/engine/preview/picture.h"
#include "pipeline/step/stream_validity.h"

namespace framewire {

/// Makes pictures of the frames in one stream's rings, on the device that has them. One thread uses it.
class Photographer {
 public:
  /// Allocates, and loads its kernels: neither is safe once work waits behind a doorbell.
  Photographer(const Assembly& assembly, Device& device);

  /// The place in the plan of the step with that name, if its output reaches memory.
  std::optional<std::size_t> find_step(const std::string& name) const;

  /// Reads the frame, and returns a picture that lacks only its pixels.
  Picture expose(const PictureView& view, std::size_t step, const FrameStamp& frame, FramePlace place);
  /// Gives the last exposure its pixels. The frame is no longer needed for that.
  void develop(Picture& picture) const;

 private:
  void shrink(Picture& picture, std::size_t step, FramePlace place);
  std::vector<Mark> marks_on(const Picture& picture, std::size_t step, std::uint32_t lane) const;

  const Assembly& assembly_;
  const Plan& plan_;
  Device& device_;
  Buffer pixels_;
  /// By value.
  std::map<std::size_t, StreamValidity> validities_;
  std::unique_ptr<Stream> stream_;
};

}  // namespace framewire
