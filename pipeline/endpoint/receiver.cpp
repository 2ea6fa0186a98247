#include "pipeline/endpoint/receiver.h"

#include "pipeline/core/log.h"
#include "pipeline/core/mailbox.h"
#include "pipeline/endpoint/endpoint.h"
#include "pipeline/link/rendezvous.h"
#include "pipeline/protocol/receiver_machine.h"

namespace framewire {
namespace {

class Receiver final : public Source, Endpoint {
 public:
  Receiver(std::string name, LinkOptions options, const StepContext& context)
      : Endpoint(std::move(name), "sender", std::move(options), context) {}

  std::optional<StreamInfo> await_stream() override try {
    Rendezvous rendezvous(options_, name_, context_.control);
    while ((link_ = rendezvous.next())) {
      machine_ = std::make_unique<protocol::ReceiverMachine>(options_.timeout, Clock::now());
      ended_ = greeted_ = false;
      thread_ = context_.pollers.start(name_, [this] { poll(); });
      greeted_.wait(false);
      if (stream_) return stream_;
      thread_.join();
      link_.reset();
    }
    return std::nullopt;
  } catch (const std::exception& error) {
    named(Failure::from(error)).raise();
  }

  void start(const Ring& ring, SourcePort& port) override {
    port_ = &port;
    if (attach(ring)) commands_.post({Command::Kind::accept, ring.slots()});
    started_ = true;
    waker_->wake();
    log::info("{}: receiving into {} slots of {} memory from {}", name_, ring.slots(), name_of(ring.memory()),
              to_string(options_.address));
  }

  void on_slot_free(std::uint32_t slot) override { commands_.post({Command::Kind::slot_free, slot}); }
  void on_frame_done(std::uint64_t id) override { commands_.post({Command::Kind::frame_done, id}); }

  void finish() override {
    finishing_ = true;
    waker_->wake();
    if (thread_.joinable()) thread_.join();
    close_link();
  }

  void describe(StepReport& report) const override {
    if (machine_) describe_link(report, machine_->credit_wait());
    if (report.link) report.link->duplicates = machine_->duplicates();
  }

 private:
  struct Command {
    enum class Kind : std::uint8_t { accept, slot_free, frame_done } kind = Kind::accept;
    std::uint64_t value = 0;
  };

  void poll() {
    const auto failure = run(*machine_);
    if (failure && stream_) context_.control.stop_with(named(*failure));
    if (failure && !stream_) log::warning("{}: passed over a peer: {}", name_, failure->message);
    ended_ = true;
    ended_.notify_all();
    if (started_) close_port();
    linger(*machine_);
    greet();
    if (!stream_) return;
    // The engine may be setting up still, and will wait for its port to close.
    while (!started_ && !finishing_) waker_->sleep();
    if (started_) close_port();
  }

  void greet() {
    if (!greeted_.exchange(true)) greeted_.notify_all();
  }

  void close_port() {
    if (!std::exchange(port_closed_, true)) port_->close();
  }

  void take_link_events(const LinkEvents& events, TimePoint now) override {
    if (!events.frames_quiet) machine_->on_frames_moving(now);
    for (const auto& header : events.arrived) machine_->on_frame(header, now);
  }

  bool take_commands(TimePoint now) override {
    // Read first: the engine sets it after its last command.
    const bool finishing = finishing_;
    const bool any = commands_.drain([this](const Command& command) {
      if (command.kind == Command::Kind::accept) machine_->accept(static_cast<std::uint32_t>(command.value));
      if (command.kind == Command::Kind::slot_free)
        machine_->on_slot_free(static_cast<std::uint32_t>(command.value));
      if (command.kind == Command::Kind::frame_done) machine_->on_frame_done(command.value);
    });
    RunControl& control = context_.control;
    if (control.stopping() && !port_closed_ && !control.halted()) machine_->request_stop(now);
    if ((finishing && !any) || (control.stopping() && !stream_)) machine_->conclude(control.outcome());
    return any;
  }

  void perform_actions() override {
    if (!greeted_ && machine_->stream()) {
      stream_ = machine_->stream();
      greet();
    }
    auto& actions = machine_->actions();
    if (!port_closed_) {
      for (auto& gap : actions.gaps) port_->skip(gap.ids, std::move(gap.reason));
      for (const auto& arrival : actions.arrivals) port_->publish(arrival.frame, arrival.slot);
    }
    actions.gaps.clear();
    actions.arrivals.clear();
    if (port_closed_ || !started_) return;
    const auto outcome = machine_->sender_outcome();
    RunControl& control = context_.control;
    if (outcome && outcome->status == Status::failed) control.stop_with(named(outcome->failure));
    // A sender that we asked to stop was interrupted by us, which is no news.
    if (outcome && outcome->status == Status::interrupted && !control.stopping()) control.interrupt();
    if (outcome || control.halted()) close_port();
  }

  std::unique_ptr<protocol::ReceiverMachine> machine_;
  Mailbox<Command> commands_{*waker_};
  /// Written by the poller before `greeted_`, which it also sets if no stream comes of the connection.
  std::optional<StreamInfo> stream_;
  std::atomic<bool> greeted_{false};
  SourcePort* port_ = nullptr;
  std::atomic<bool> started_{false};
  std::atomic<bool> finishing_{false};
  bool port_closed_ = false;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Source> make_receiver(std::string name, LinkOptions options, const StepContext& context) {
  return std::make_unique<Receiver>(std::move(name), std::move(options), context);
}

}  // namespace framewire
