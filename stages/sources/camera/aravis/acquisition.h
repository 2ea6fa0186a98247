#pragma once

#include <mutex>
#include <vector>

#include "stages/sources/camera/aravis/configure.h"
#include "stages/sources/camera/camera.h"

namespace framewire::camera {

/// An Aravis stream whose buffers are a ring's slots.
class Acquisition {
 public:
  Acquisition(ArvCamera* camera, Image image, const Ring& ring, std::function<void()> wake);
  Acquisition(const Acquisition&) = delete;
  Acquisition& operator=(const Acquisition&) = delete;
  ~Acquisition();

  void lend(std::uint32_t slot);
  void collect(std::vector<Capture>& captures);

 private:
  void tune_for_gige(ArvCamera* camera);
  /// On Aravis's thread, so that its count of refusals is read between this frame and the next.
  void on_buffer() noexcept;
  void check_image(ArvBuffer* buffer) const;

  Image image_;
  const Ring& ring_;
  std::function<void()> wake_;
  /// Aravis counts a GigE camera's refusals in packets.
  double refusals_per_frame_ = 1;
  std::vector<Owned<ArvBuffer>> buffers_;
  std::mutex mutex_;
  guint64 refusals_ = 0;
  std::vector<Capture> captures_;
  /// Last, so that its thread ends before the rest.
  Owned<ArvStream> stream_;
};

}  // namespace framewire::camera
