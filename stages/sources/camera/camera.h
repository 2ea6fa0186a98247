// A camera as the source sees it, free of Aravis's headers.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "framewire/source.h"

namespace framewire::camera {

/// The camera cannot be reached or controlled now, and may be later.
class Unreachable : public RunError {
 public:
  using RunError::RunError;
};

/// One entry of the `features` key, which holds a vector of them.
struct Feature {
  std::string name;
  std::string value;
};

/// A slot that the camera has given back.
struct Capture {
  std::uint32_t slot = 0;
  /// The camera's number for the frame. Nothing if the packet that tells it was lost.
  std::optional<std::uint64_t> block_id;
  bool complete = false;
  std::int64_t time_ns = 0;
  /// About how many frames have found no free slot since the capture before.
  double refused_frames = 0;
};

/// One connection. One thread at a time may call it, and any call may throw Unreachable.
/// Once it is destroyed, no slot is written.
class Camera {
 public:
  enum class Bus : bool { gige, usb };

  virtual ~Camera() = default;

  virtual Bus bus() const = 0;
  /// Its maker, model and serial number.
  virtual const std::string& name() const = 0;
  virtual const FrameFormat& format() const = 0;

  /// Begins to acquire into `free_slots`, and calls `wake` at each capture.
  virtual void start(const Ring& ring, const std::vector<std::uint32_t>& free_slots,
                     std::function<void()> wake) = 0;
  virtual void lend(std::uint32_t slot) = 0;
  /// Replaces `captures` by the new ones, in order.
  virtual void collect(std::vector<Capture>& captures) = 0;
  /// Throws Unreachable unless it answers, and is still this connection's.
  virtual void check_presence() = 0;
};

/// Throws a RunError with the remedy if no camera can be opened on this host.
void require_aravis();

/// Connects, and applies the step's keys. Throws a ConfigError for those that the camera refuses.
std::unique_ptr<Camera> open_camera(const StepConfig& config);

}  // namespace framewire::camera
