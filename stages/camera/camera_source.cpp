#include "stages/camera/camera_source.h"

#include <fmt/core.h>

#include "pipeline/core/log.h"
#include "pipeline/core/mailbox.h"
#include "stages/camera/camera.h"
#include "stages/camera/gap_finder.h"
#include "stages/drop_reasons.h"

namespace framewire::camera {
namespace {

constexpr std::chrono::milliseconds kPauseBetweenAttempts(250);

class CameraSource final : public Source {
 public:
  CameraSource(const StepConfig& config, StreamInfo stream, const StepContext& context)
      : config_(config),
        stream_(std::move(stream)),
        context_(context),
        timeout_(from_seconds(config.options.get<double>("timeout"))),
        waker_(context.control.make_waker()),
        freed_slots_(*waker_) {}

  std::optional<StreamInfo> await_stream() override {
    if (!connect()) return std::nullopt;
    stream_.format = camera_->format();
    return stream_;
  }

  void start(const Ring& ring, SourcePort& port) override {
    port_ = &port;
    held_by_engine_.assign(ring.slots(), false);
    thread_ = context_.pollers.start(config_.name, [this, &ring] {
      try {
        acquire_through_losses(ring);
      } catch (const std::exception& error) {
        context_.control.stop_with(Failure::from(error));
      }
      port_->close();
      camera_.reset();
    });
  }

  void on_slot_free(std::uint32_t slot) override { freed_slots_.post(slot); }

  void finish() override {
    if (thread_.joinable()) thread_.join();
    camera_.reset();
  }

  Ending ending() const override { return peer_.connected ? Ending::confirmed : Ending::unknown; }

  void describe(StepReport& report) const override {
    if (!transport_.empty()) report.link = link();
  }

 private:
  /// Returns false if the stream is stopped first.
  bool connect() {
    const double patience_s = config_.options.get<double>("connect_timeout");
    const bool waits_for_ever = context_.process.serving && !config_.options.given("connect_timeout");
    const TimePoint deadline = waits_for_ever ? TimePoint::max() : Clock::now() + from_seconds(patience_s);
    while (!context_.control.stopping()) {
      try {
        camera_ = open_camera(config_);
        on_connected();
        return true;
      } catch (const Unreachable& error) {
        if (Clock::now() >= deadline)
          throw RunError(fmt::format("{}: gave up after {} s: {}", config_.name, patience_s, error.what()));
        if (std::exchange(peer_.error, error.what()) != error.what())
          log::info("{}: waiting: {}", config_.name, error.what());
      }
      SleepPlan pause;
      pause.no_later_than(Clock::now() + kPauseBetweenAttempts);
      waker_->sleep(std::move(pause));
    }
    return false;
  }

  void on_connected() {
    log::info("{}: connected to {}: {}", config_.name, camera_->name(), to_string(camera_->format()));
    transport_ = camera_->bus() == Camera::Bus::gige ? "gige-vision" : "usb3-vision";
    peer_.name = camera_->name();
    peer_.connected = true;
    peer_.error.clear();
  }

  void acquire_through_losses(const Ring& ring) {
    while (true) {
      GapFinder gaps(camera_->bus());
      try {
        acquire(ring, gaps);
      } catch (const Unreachable& error) {
        peer_.connected = false;
        peer_.error = error.what();
      }
      drop(gaps.at_end());
      post_status();
      if (peer_.connected || is_over() || !reconnect()) return;
    }
  }

  bool reconnect() {
    const std::string loss = fmt::format("{}: lost {}: {}", config_.name, peer_.name, peer_.error);
    if (!config_.options.get<bool>("reconnect")) throw RunError(loss);
    log::warning("{}; connecting again", loss);
    camera_.reset();
    if (!connect()) return false;
    ++peer_.reconnects;
    if (camera_->format() == stream_.format) return true;
    peer_.connected = false;
    throw RunError(
        fmt::format("{}: the camera came back with frames of {}, and the stream's are {}; give 'rows', "
                    "'columns' and 'pixel_format', so that they are set again",
                    config_.name, to_string(camera_->format()), to_string(stream_.format)));
  }

  void acquire(const Ring& ring, GapFinder& gaps) {
    camera_->start(ring, free_slots(), *waker_);
    post_status();
    std::vector<Capture> captures;
    Spinner spinner(context_.pollers.busy_poll());
    TimePoint last_heard = Clock::now();
    while (!is_over()) {
      const bool lent = freed_slots_.drain([this](std::uint32_t slot) {
        held_by_engine_[slot] = false;
        camera_->lend(slot);
      });
      camera_->collect(captures);
      for (const Capture& capture : captures) account_for(capture, gaps);
      if (!captures.empty()) {
        last_heard = Clock::now();
        if (last_heard >= last_post_ + kStatusInterval) post_status();
      } else if (Clock::now() >= last_heard + timeout_) {
        on_silence();
        last_heard = Clock::now();
      }
      if (!spinner.should_sleep(lent || !captures.empty())) continue;
      SleepPlan plan;
      plan.no_later_than(last_heard + timeout_);
      waker_->sleep(std::move(plan));
    }
  }

  std::vector<std::uint32_t> free_slots() const {
    std::vector<std::uint32_t> slots;
    for (std::uint32_t slot = 0; slot < held_by_engine_.size(); ++slot) {
      if (!held_by_engine_[slot]) slots.push_back(slot);
    }
    return slots;
  }

  /// Silence alone is no loss, as the camera may be waiting for a trigger.
  void on_silence() {
    camera_->check_presence();
    post_status();
    if (counted_ > 0 || std::exchange(explained_silence_, true)) return;
    log::warning(
        "{}: the camera answers, and has sent no frame yet. Unless it waits for a trigger, check the "
        "firewall, and that GevSCPSPacketSize fits the network's MTU",
        config_.name);
  }

  void account_for(const Capture& capture, GapFinder& gaps) {
    drop(gaps.before(capture));
    if (capture.complete && frames_left() > 0) {
      held_by_engine_[capture.slot] = true;
      ++peer_.frames;
      port_->publish({stream_.first_id + counted_++, capture.time_ns}, capture.slot);
      return;
    }
    if (capture.block_id) drop({.incomplete = 1});
    camera_->lend(capture.slot);
  }

  void drop(const Gap& gap) {
    incomplete_ += skip(gap.incomplete, kCameraIncomplete);
    skip(gap.missing, kCameraMissing);
    skip(gap.no_free_slot, kNoFreeSlot);
  }

  /// Returns how many of them are within the stream.
  std::uint64_t skip(std::uint64_t frames, const char* reason) {
    frames = std::min(frames, frames_left());
    if (frames > 0) port_->skip({stream_.first_id + counted_, frames}, reason);
    counted_ += frames;
    return frames;
  }

  std::uint64_t frames_left() const { return stream_.expected_frames.value_or(UINT64_MAX) - counted_; }
  bool is_over() const { return frames_left() == 0 || context_.control.stopping(); }

  StepReport::Link link() const {
    StepReport::Link link{.transport = transport_, .data_path = "host", .incomplete = incomplete_};
    link.add(peer_);
    return link;
  }

  void post_status() {
    last_post_ = Clock::now();
    if (context_.process.on_link_status)
      context_.process.on_link_status({.name = config_.name, .link = link()});
  }

  StepConfig config_;
  StreamInfo stream_;
  StepContext context_;
  Duration timeout_;
  std::shared_ptr<Waker> waker_;
  Mailbox<std::uint32_t> freed_slots_;
  std::unique_ptr<Camera> camera_;
  SourcePort* port_ = nullptr;
  std::vector<bool> held_by_engine_;
  /// Frames that have an ID, dropped ones too.
  std::uint64_t counted_ = 0;
  std::uint64_t incomplete_ = 0;
  bool explained_silence_ = false;
  std::string transport_;
  StepReport::Peer peer_;
  TimePoint last_post_;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Source> make_camera_source(const StepConfig& config, StreamInfo stream,
                                           const StepContext& context) {
  return std::make_unique<CameraSource>(config, std::move(stream), context);
}

}  // namespace framewire::camera
