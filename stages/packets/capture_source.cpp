#include "pipeline/base/core/log.h"
#include "pipeline/base/core/run_control.h"
#include "stages/packets/capture/capture_file.h"
#include "stages/packets/packet_source.h"

namespace framewire::packets {
namespace {

constexpr const char* kCutByCapture =
    "was cut short by the capture; record whole packets, as with tcpdump -s 0";

class CaptureSource final : public PacketSource {
 public:
  CaptureSource(const StepConfig& step, StreamInfo info, std::unique_ptr<Protocol> protocol,
                const StepContext& given)
      : PacketSource(step, std::move(info), given),
        path_(config.options.get<std::filesystem::path>("capture")),
        file_(path_),
        ports_(config.options.find<std::vector<std::int64_t>>("ports").value_or(std::vector<std::int64_t>())),
        senders_(senders()),
        assembly_(std::move(protocol), 0) {}

  std::optional<StreamInfo> await_stream(Intake& /*intake*/) override {
    transport = "capture";
    peer = {.name = path_.string(), .connected = true};
    return stream;
  }

  void run(Intake& intake) override {
    begin_stream(assembly_, intake);
    bool is_stopped = false;
    for (std::optional<CapturedDatagram> next; !assembly_.is_done() && (next = file_.next());) {
      take(*next);
      if (intake.is_over() && !std::exchange(is_stopped, true)) assembly_.begin_no_more(now_);
      if (Clock::now() >= next_post) post_status();
    }
    assembly_.end_stream(now_, false);
    post_status();
    log_losses();
    if (!intake.is_over()) check_ending();
  }

  bool saw_the_end() const override { return file_.ending() == CaptureFile::Ending::whole; }

 private:
  void take(const CapturedDatagram& captured) {
    const auto listed = std::ranges::find(ports_, captured.port);
    if (!ports_.empty() && listed == ports_.end()) return;
    const auto* from = reinterpret_cast<const sockaddr*>(&captured.from);
    if (!senders_.allows(from)) return counts.refuse(Senders::kFault, from);
    if (captured.bytes.size() < captured.size) return counts.refuse(kCutByCapture, from);
    // Captures that were merged, or taken on several queues, step back in time.
    now_ = std::max(now_, TimePoint(std::chrono::nanoseconds(captured.time_ns)));
    assembly_.before_packet_at(now_);
    const std::size_t port = ports_.empty() ? captured.port : listed - ports_.begin();
    assembly_.take({captured.bytes, captured.size, port, captured.time_ns, from}, now_);
  }

  std::optional<std::uint32_t> await_slot(Intake& intake) override {
    while (true) {
      if (const auto slot = intake.take_slot()) return slot;
      if (context.control.stopping()) return std::nullopt;
      intake.wait(TimePoint::max());
    }
  }

  void check_ending() const {
    const std::string name = path_.string();
    if (file_.ending() == CaptureFile::Ending::damaged) throw InputError(file_.problem());
    if (file_.ending() == CaptureFile::Ending::cut)
      log::warning("{}: '{}' ends within a packet; those before it were read", config.name, name);
    if (const char* fault = counts.commonest_fault(); counts.received == 0) {
      throw InputError(fault != nullptr
                           ? fmt::format("'{}' has no frame, but for example a packet that {}", name, fault)
                           : fmt::format("'{}' has no UDP packet{}; check the capture's interface and filter",
                                         name, ports_.empty() ? "" : " to one of 'ports'"));
    }
    if (stream.expected_frames) {
      throw InputError(
          fmt::format("'{}' ends before the {} frames asked for; lower 'frames', or leave it out", name,
                      *stream.expected_frames));
    }
  }

  std::filesystem::path path_;
  CaptureFile file_;
  std::vector<std::int64_t> ports_;
  Senders senders_;
  Assembly assembly_;
  /// By the capture's clock.
  TimePoint now_;
};

}  // namespace

std::unique_ptr<Assembler> make_capture_source(const StepConfig& config, StreamInfo stream,
                                               std::unique_ptr<Protocol> protocol,
                                               const StepContext& context) {
  return std::make_unique<CaptureSource>(config, std::move(stream), std::move(protocol), context);
}

}  // namespace framewire::packets
