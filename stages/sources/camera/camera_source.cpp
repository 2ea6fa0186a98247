#include "stages/sources/camera/camera_source.h"

#include <fmt/core.h>

#include <set>

#include "framewire/assembler.h"
#include "pipeline/base/core/log.h"
#include "pipeline/base/core/process_scope.h"
#include "stages/drop_reasons.h"
#include "stages/sources/camera/camera.h"
#include "stages/sources/camera/gap_finder.h"
#include "stages/sources/geometry_key.h"

namespace framewire::camera {
namespace {

constexpr std::chrono::milliseconds kPauseBetweenAttempts(250);

class CameraSource final : public Assembler {
 public:
  CameraSource(const StepConfig& config, StreamInfo stream, ProcessScope& process)
      : config_(config),
        stream_(std::move(stream)),
        process_(process),
        timeout_(from_seconds(config.options.get<double>("timeout"))) {}

  std::optional<StreamInfo> await_stream(Intake& intake) override {
    intake_ = &intake;
    if (!connect()) return std::nullopt;
    stream_.format = camera_->format();
    follow_geometry_key(stream_.attributes, config_.options, stream_.format);
    next_id_ = stream_.first_id;
    return stream_;
  }

  void run(Intake& /*intake*/) override {
    try {
      acquire_through_losses();
    } catch (const std::exception&) {
      camera_.reset();
      throw;
    }
    camera_.reset();
  }

  bool saw_the_end() const override { return peer_.connected; }

  void describe(StepReport& report) const override {
    if (!transport_.empty()) report.link = link();
  }

 private:
  /// Returns false if the stream is stopped first.
  bool connect() {
    const double timeout_s = config_.options.get<double>("connect_timeout");
    const bool waits_for_ever = process_.serving && !config_.options.given("connect_timeout");
    const TimePoint deadline = waits_for_ever ? TimePoint::max() : Clock::now() + from_seconds(timeout_s);
    while (!intake_->is_over()) {
      try {
        camera_ = open_camera(config_);
        on_connected();
        return true;
      } catch (const Unreachable& error) {
        if (Clock::now() >= deadline)
          throw RunError(fmt::format("{}: gave up after {} s: {}", config_.name, timeout_s, error.what()));
        if (std::exchange(peer_.error, error.what()) != error.what())
          log::info("{}: waiting: {}", config_.name, error.what());
      }
      for (const TimePoint next = Clock::now() + kPauseBetweenAttempts;
           Clock::now() < next && !intake_->is_over();)
        intake_->wait(next);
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

  void acquire_through_losses() {
    while (true) {
      GapFinder gaps(camera_->bus());
      try {
        acquire(gaps);
      } catch (const Unreachable& error) {
        peer_.connected = false;
        peer_.error = error.what();
      }
      drop(gaps.at_end());
      post_status();
      if (peer_.connected || intake_->is_over() || !reconnect()) return;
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

  void acquire(GapFinder& gaps) {
    while (const auto slot = intake_->take_slot()) lent_.insert(*slot);
    camera_->start(intake_->ring(), {lent_.begin(), lent_.end()}, [this] { intake_->wake(); });
    post_status();
    std::vector<Capture> captures;
    TimePoint last_heard = Clock::now();
    while (!intake_->is_over()) {
      while (const auto slot = intake_->take_slot()) camera_->lend(*lent_.insert(*slot).first);
      camera_->collect(captures);
      for (const Capture& capture : captures) account_for(capture, gaps);
      if (!captures.empty()) {
        last_heard = Clock::now();
        if (last_heard >= last_post_ + kStatusInterval) post_status();
        continue;
      }
      if (Clock::now() >= last_heard + timeout_) {
        on_silence();
        last_heard = Clock::now();
      }
      intake_->wait(last_heard + timeout_);
    }
  }

  /// Silence alone is no loss, as the camera may be waiting for a trigger.
  void on_silence() {
    camera_->check_presence();
    post_status();
    if (next_id_ > stream_.first_id || std::exchange(explained_silence_, true)) return;
    log::warning(
        "{}: the camera answers, and has sent no frame yet. Unless it waits for a trigger, check the "
        "firewall, and that GevSCPSPacketSize fits the network's MTU",
        config_.name);
  }

  void account_for(const Capture& capture, GapFinder& gaps) {
    drop(gaps.before(capture));
    lent_.erase(capture.slot);
    if (capture.complete) {
      peer_.frames += intake_->publish({next_id_++, capture.time_ns}, capture.slot);
      return;
    }
    if (capture.block_id) drop({.incomplete = 1});
    intake_->give_back(capture.slot);
  }

  void drop(const Gap& gap) {
    incomplete_ += drop(gap.incomplete, kCameraIncomplete);
    drop(gap.missing, kCameraMissing);
    drop(gap.no_free_slot, kNoFreeSlot);
  }

  /// Returns how many of them are within the stream.
  std::uint64_t drop(std::uint64_t frames, const char* reason) {
    return frames > 0 ? intake_->drop({std::exchange(next_id_, next_id_ + frames), frames}, reason) : 0;
  }

  StepReport::Link link() const {
    StepReport::Link link{.transport = transport_, .data_path = "host", .incomplete = incomplete_};
    link.add(peer_);
    return link;
  }

  void post_status() {
    last_post_ = Clock::now();
    if (process_.on_link_status) process_.on_link_status({.name = config_.name, .link = link()});
  }

  StepConfig config_;
  StreamInfo stream_;
  ProcessScope& process_;
  Duration timeout_;
  Intake* intake_ = nullptr;
  std::unique_ptr<Camera> camera_;
  /// The slots that the camera has, which go to the next connection if this one is lost.
  std::set<std::uint32_t> lent_;
  std::uint64_t next_id_ = 0;
  std::uint64_t incomplete_ = 0;
  bool explained_silence_ = false;
  std::string transport_;
  StepReport::Peer peer_;
  TimePoint last_post_;
};

}  // namespace

std::unique_ptr<Source> make_camera_source(const StepConfig& config, StreamInfo stream,
                                           const StepContext& context) {
  return make_assembling_source(
      config.name, std::make_unique<CameraSource>(config, std::move(stream), context.process), context);
}

}  // namespace framewire::camera
