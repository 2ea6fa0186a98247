#include <fmt/core.h>

#include "pipeline/base/core/text.h"
#include "stages/sources/camera/aravis/acquisition.h"

namespace framewire::camera {
namespace {

Owned<ArvCamera> connect_to(const std::string& device) try {
  Owned<ArvCamera> camera(checked(aravis().arv_camera_new, device.c_str()));
  if (!camera) throw InputError("not found");
  return camera;
} catch (const InputError& error) {
  throw Unreachable(
      fmt::format("cannot open '{}' ({}); check its power and cable, and that arv-tool-0.8 lists it under "
                  "this name or address",
                  printable(device), error.what()));
}

class AravisCamera final : public Camera {
 public:
  explicit AravisCamera(const StepConfig& config)
      : camera_(connect_to(config.options.get<std::string>("device"))),
        device_(aravis().arv_camera_get_device(camera_.get())),
        bus_(aravis().arv_camera_is_gv_device(camera_.get()) != FALSE ? Bus::gige : Bus::usb),
        name_(read_name()) {
    if (bus_ == Bus::gige &&
        aravis().arv_gv_device_is_controller(reinterpret_cast<ArvGvDevice*>(device_)) == FALSE)
      throw Unreachable(fmt::format("another program controls {}; close that program", name_));
    // A program that was killed leaves it acquiring, with its settings locked.
    aravis().arv_camera_stop_acquisition(camera_.get(), nullptr);
    image_ = configure(camera_.get(), config);
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): aravis() throws at its first call only.
  ~AravisCamera() override {
    if (acquiring_) aravis().arv_camera_stop_acquisition(camera_.get(), nullptr);
  }

  Bus bus() const override { return bus_; }
  const std::string& name() const override { return name_; }
  const FrameFormat& format() const override { return image_.format; }

  void start(const Ring& ring, const std::vector<std::uint32_t>& free_slots,
             std::function<void()> wake) override try {
    acquisition_.emplace(camera_.get(), image_, ring, std::move(wake));
    for (const std::uint32_t slot : free_slots) lend(slot);
    checked(aravis().arv_camera_start_acquisition, camera_.get());
    acquiring_ = true;
  } catch (const InputError& error) {
    // It may have restarted since it was set up, and so refuse for that reason alone.
    check_presence();
    throw RunError(fmt::format("{} does not start: {}", name_, error.what()));
  }

  void lend(std::uint32_t slot) override { acquisition_->lend(slot); }
  void collect(std::vector<Capture>& captures) override { acquisition_->collect(captures); }

  void check_presence() override {
    constexpr guint64 kGigePrivilegeRegister = 0xa00;
    constexpr guint32 kControlBits = 0x3;
    // One that is gone is not told to stop, which would take seconds to fail.
    const bool was_acquiring = std::exchange(acquiring_, false);
    guint32 value = 0;
    try {
      checked(aravis().arv_device_read_register, device_, bus_ == Bus::gige ? kGigePrivilegeRegister : 0,
              &value);
    } catch (const InputError& error) {
      throw Unreachable(error.what());
    }
    if (bus_ == Bus::gige && (value & kControlBits) == 0)
      throw Unreachable("it has restarted, or has given this host up");
    acquiring_ = was_acquiring;
  }

 private:
  /// Any part may be absent.
  std::string read_name() const {
    std::vector<std::string> parts;
    for (const auto read : {aravis().arv_camera_get_vendor_name, aravis().arv_camera_get_model_name,
                            aravis().arv_camera_get_device_serial_number}) {
      if (std::string part = text_of(read(camera_.get(), nullptr)); !part.empty())
        parts.push_back(std::move(part));
    }
    return parts.empty() ? "the camera" : join(parts, " ");
  }

  Owned<ArvCamera> camera_;
  ArvDevice* device_;
  Bus bus_;
  std::string name_;
  Image image_;
  std::optional<Acquisition> acquisition_;
  bool acquiring_ = false;
};

}  // namespace

std::unique_ptr<Camera> open_camera(const StepConfig& config) {
  return std::make_unique<AravisCamera>(config);
}

}  // namespace framewire::camera
