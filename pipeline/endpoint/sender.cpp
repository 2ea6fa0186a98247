#include "pipeline/endpoint/sender.h"

#include <variant>

#include "pipeline/core/log.h"
#include "pipeline/core/mailbox.h"
#include "pipeline/core/random.h"
#include "pipeline/endpoint/endpoint.h"
#include "pipeline/link/rendezvous.h"
#include "pipeline/protocol/sender_machine.h"

namespace framewire {
namespace {

class Sender final : public Sink, Endpoint {
 public:
  Sender(std::string name, LinkOptions options, const StepContext& context)
      : Endpoint(std::move(name), "receiver", std::move(options), context) {}

  ~Sender() override {
    if (!thread_.joinable()) return;
    Sender::end();
    Sender::finish();
  }

  bool connect(std::uint32_t window, const StreamInfo& stream, const Ring& ring) {
    try {
      link_ = Rendezvous(options_, name_, context_.control).next();
    } catch (const std::exception& error) {
      named(Failure::from(error)).raise();
    }
    if (!link_) return false;
    held_.resize(ring.slots());
    machine_ = std::make_unique<protocol::SenderMachine>(stream, std::min(window, ring.slots()),
                                                         random_identity(), options_.timeout, Clock::now());
    thread_ = context_.pollers.start(name_, [this] { poll(); });
    try {
      if (!attach(ring)) return false;
    } catch (const std::exception& error) {
      context_.control.halt_with(Failure::from(error));
      return false;
    }
    answered_.wait(false);
    if (ended_) return false;
    log::info("{}: sending {} frames to {}", name_, to_string(stream.format), to_string(options_.address));
    return true;
  }

  void take(FrameRef frame) override { commands_.post(std::move(frame)); }
  void skip(Range ids, const std::string& reason) override { commands_.post(protocol::Gap{ids, reason}); }
  void end() override { commands_.post(NoMoreFrames{}); }

  void finish() override {
    thread_.join();
    close_link();
  }

  void describe(StepReport& report) const override { describe_link(report, machine_->credit_wait()); }

 private:
  struct NoMoreFrames {};
  using Command = std::variant<NoMoreFrames, FrameRef, protocol::Gap>;

  void poll() {
    // Halted before any frame is let go, so that nothing overwrites what the peer may still be reading.
    if (const auto failure = run(*machine_); failure && !gave_up_)
      context_.control.halt_with(named(*failure));
    ended_ = true;
    ended_.notify_all();
    answer();
    for (const std::uint32_t slot : machine_->untransmitted_slots()) held_[slot].settle(Fate::failed);
    for (FrameRef& frame : held_) frame.settle(Fate::unknown);
    linger(*machine_);
    // Frames that the engine still hands over will never be sent.
    while (!no_more_frames_) {
      const bool any = commands_.drain([this](const Command& command) {
        no_more_frames_ |= std::holds_alternative<NoMoreFrames>(command);
      });
      if (!any) waker_->sleep();
    }
  }

  void answer() {
    if (!answered_.exchange(true)) answered_.notify_all();
  }

  void take_link_events(const LinkEvents& events, TimePoint /*now*/) override {
    for (const std::uint64_t credit : events.written) machine_->on_written(credit);
  }

  bool take_commands(TimePoint /*now*/) override {
    RunControl& control = context_.control;
    if (control.halted()) machine_->abort(control.outcome().failure);
    if (control.stopping() && !machine_->accepted() && !machine_->closed()) {
      gave_up_ = true;
      machine_->abort({"it was stopped before the stream began"});
    }
    return commands_.drain([&](Command command) {
      if (auto* frame = std::get_if<FrameRef>(&command)) {
        machine_->offer(frame->stamp(), frame->slot());
        held_[frame->slot()] = std::move(*frame);
      } else if (auto* gap = std::get_if<protocol::Gap>(&command)) {
        machine_->skip(gap->ids, std::move(gap->reason));
      } else {
        no_more_frames_ = true;
        machine_->end(control.outcome());
      }
    });
  }

  void perform_actions() override {
    auto& actions = machine_->actions();
    for (const auto& write : actions.writes)
      link_->write_frame(write.credit, write.header, write.source_slot);
    for (const std::uint32_t slot : actions.delivered_slots) held_[slot].settle(Fate::completed);
    actions.writes.clear();
    actions.delivered_slots.clear();
    if (machine_->accepted() && !answered_) answer();
    if (machine_->stop_requested() && !no_more_frames_ && !context_.control.stopping()) {
      log::info("{}: the receiver asks to end the stream", name_);
      context_.control.interrupt();
    }
  }

  std::unique_ptr<protocol::SenderMachine> machine_;
  Mailbox<Command> commands_{*waker_};
  /// By slot.
  std::vector<FrameRef> held_;
  std::atomic<bool> answered_{false};
  bool no_more_frames_ = false;
  bool gave_up_ = false;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Sink> connect_sender(std::string name, LinkOptions options, std::uint32_t window,
                                     const StreamInfo& stream, const Ring& ring, const StepContext& context) {
  auto sender = std::make_unique<Sender>(std::move(name), std::move(options), context);
  if (!sender->connect(window, stream, ring)) return nullptr;
  return sender;
}

}  // namespace framewire
