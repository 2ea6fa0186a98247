#include "pipeline/transport/endpoint/receiver.h"

#include <variant>

#include "framewire/invalid_pixels.h"
#include "framewire/table.h"
#include "pipeline/base/core/log.h"
#include "pipeline/base/core/mailbox.h"
#include "pipeline/base/core/random.h"
#include "pipeline/transport/endpoint/band_filler.h"
#include "pipeline/transport/endpoint/endpoint.h"
#include "pipeline/transport/link/checksum_link.h"

namespace framewire {
namespace {

using protocol::Admission;
using protocol::Collector;

LinkOptions with_identity(LinkOptions options) {
  options.identity = random_identity();
  return options;
}

class Receiver final : public FrameSource, Endpoint {
 public:
  Receiver(std::string name, const ReceiverOptions& options, const EndpointContext& context)
      : Endpoint(std::move(name), "sender", options.bands ? options.bands->senders : 1,
                 with_identity(options.link), context),
        settings_(options),
        finder_(open_finder(options.link.address)),
        collector_(make_collector()) {}

  std::optional<StreamInfo> await_stream() override {
    // Between streams, a service has nobody to wait for in particular.
    first_peer_due_ = context_.process.serving ? TimePoint::max() : first_peer_due(Clock::now());
    thread_ = context_.pollers.start(name_, [this] { poll(); });
    greeted_.wait(false);
    return stream_;
  }

  void start(const Ring& ring, SourcePort& port) override {
    if (settings_.bands && stream_)
      filler_.emplace(ring, stream_->format.dtype, settings_.fill, context_.device);
    commands_.post(Start{&ring, &port});
    log::info("{}: receiving into {} slots of {} memory from {}", name_, ring.slots(), name_of(ring.memory()),
              to_string(options_.addresses()));
  }

  void on_slot_free(std::uint32_t slot) override { commands_.post(slot); }
  void on_frame_done(std::uint64_t id) override { commands_.post(FrameDone{id, {}}); }
  void on_frame_dropped(std::uint64_t id, const std::string& reason) override {
    commands_.post(FrameDone{id, reason});
  }

  void finish() override {
    finishing_ = true;
    waker_->wake();
    if (thread_.joinable()) thread_.join();
    filler_.reset();
  }

  Ending ending() const override {
    if (!collector_->saw_end()) return Ending::unknown;
    return collector_->confirmed() ? Ending::confirmed : Ending::unconfirmed;
  }

  void describe(StepReport& report) const override {
    describe_link(report);
    if (stream_) describe_compression(report, stream_->format);
  }

 private:
  struct Start {
    const Ring* ring;
    SourcePort* port;
  };
  struct FrameDone {
    std::uint64_t id;
    std::string fate;
  };
  using Command = std::variant<std::uint32_t, FrameDone, Start>;

  std::unique_ptr<Collector> make_collector() const {
    return settings_.bands ? protocol::make_band_collector(*settings_.bands, options_.timeout)
                           : protocol::make_frame_collector(options_.timeout);
  }

  void poll() {
    run();
    if (finder_) finder_->want_peer(false);
    finder_.reset();
    greet();
  }

  void greet() {
    if (!greeted_.exchange(true)) greeted_.notify_all();
  }

  protocol::ReceiverMachine& machine_of(std::size_t peer) const {
    return *collector_->senders()[peer].machine;
  }

  bool meet_peers(TimePoint now) override {
    bool met = false;
    if (finder_ && !has_connections()) finder_->want_peer(true);
    while (finder_ && finder_->has_news() && (stream_ || !concluded_) && admit_one(now)) met = true;
    for (std::size_t peer = 0; ring_ != nullptr && peer < connections_.size(); ++peer) {
      if (!connections_[peer] || connections_[peer]->attach_begun()) continue;
      attach(peer, ring_->part(collector_->region_of(peer)),
             std::exchange(attached_before_, true) || connections_.size() > 1,
             stream_ && !stream_->format.is_plain_array());
    }
    return met;
  }

  bool admit_one(TimePoint now) {
    if (const auto obstacle = finder_->take_obstacle(); obstacle && !stream_ && !has_connections()) {
      context_.control.halt_with(named(*obstacle));
    }
    Admission admission;
    bool replaced = false;
    auto peer_met = finder_->take([&](const NewPeer& one) {
      admission = one.joins ? judge_path(one) : judge(one.hello, now);
      replaced |= admission.action == Admission::Action::replace;
      return admission;
    });
    if (!peer_met) {
      if (replaced) stop_waiting(". Another stream has come in its place");
      return false;
    }
    peer_met->joins ? add_path(admission.sender, std::move(*peer_met))
                    : connect(admission.sender, std::move(*peer_met), now);
    return true;
  }

  void connect(std::size_t peer, NewPeer met, TimePoint now) {
    if (connections_[peer]) {
      machine_of(peer).lose({"the sender has given up its connection for a new one"});
      fence(peer, now);
    }
    if (!settings_.checksums.value_or(true)) met.hello.features &= ~std::uint32_t{protocol::kChecksums};
    const ChecksumKind kind = protocol::checksum_on_offer(met.hello);
    note_checksums(kind != ChecksumKind::none);
    prepare_for_paths(met, record_of(met));
    if (kind != ChecksumKind::none)
      met.link = with_checksums(std::move(met.link), LinkRole::receiver, [kind] { return kind; });
    if (stream_) log::info("{}: {} has connected again", name_, label_of(peer));
    if (stream_ && !collector_->senders()[peer].hello && met.hello.attributes.contains(kInvalidMaskAttribute))
      log::warning("{}: {} has come too late for its mask to count; start all the modules together", name_,
                   label_of(peer));
    auto& machine = collector_->connect(peer, met.hello, met.epoch, now);
    open_connection(peer, std::move(met), machine, to_string(options_.addresses()));
  }

  static std::shared_ptr<PathRecord> record_of(const NewPeer& met) {
    return std::make_shared<PathRecord>(PathRecord{met.link->status().peer});
  }

  void add_path(std::size_t peer, NewPeer met) {
    auto record = record_of(met);
    connections_[peer]->bond()->join({std::move(met.link), std::move(met.decoder), met.epoch,
                                      collector_->senders()[peer].hello.value().timeout_ms,
                                      std::move(record)});
  }

  Admission judge_path(const NewPeer& path) const {
    for (std::size_t peer = 0; peer < connections_.size(); ++peer) {
      const Bond* bond = connections_[peer] ? connections_[peer]->bond() : nullptr;
      if (bond == nullptr || machine_of(peer).epoch() != path.epoch) continue;
      if (machine_of(peer).accepted() && bond->can_take(*path.link)) return {Admission::Action::join, peer};
    }
    return {Admission::Action::refuse,
            0,
            {protocol::RefusalCode::unavailable, "it has no connection that this path can join"}};
  }

  Admission judge(const protocol::Hello& hello, TimePoint now) const {
    if (!options_.takes_tables && (hello.features & protocol::kTables) != 0) {
      return {
          Admission::Action::refuse,
          0,
          {protocol::RefusalCode::stream, "it takes no tables; give it one sender, and no 'memory: gpu'"}};
    }
    if (!settings_.checksums.value_or(false) || protocol::checksum_on_offer(hello) != ChecksumKind::none)
      return collector_->judge(hello, now);
    return {Admission::Action::refuse,
            0,
            {protocol::RefusalCode::stream, "it requires checksums; give the sender 'checksum: true'"}};
  }

  std::string label_of(std::size_t peer) const {
    return settings_.bands ? fmt::format("the sender of band {}", peer) : "the sender";
  }

  void stop_waiting(const std::string& why) {
    if (!std::ranges::any_of(collector_->senders(),
                             [](const auto& one) { return !one.machine && one.may_return; }))
      return;
    collector_->stop_waiting(why);
    waker_->wake();
  }

  void take_link_events(std::size_t peer, const LinkEvents& events, TimePoint now) override {
    protocol::ReceiverMachine& machine = machine_of(peer);
    if (events.movement != Movement::none) machine.on_frames_moving(now);
    for (const auto& header : events.arrived) {
      const bool intact = std::ranges::find(events.damaged, header.credit) == events.damaged.end();
      if (!intact) log::sparingly(fmt::format("{}: frame {} failed its checksum", name_, header.id));
      machine.on_frame(header, intact, now);
    }
  }

  bool take_commands(TimePoint now) override {
    // Read first: the engine sets it after its last command.
    const bool finishing = finishing_;
    const bool any = commands_.drain([&](const Command& command) {
      if (const auto* slot = std::get_if<std::uint32_t>(&command)) {
        collector_->on_slot_free(*slot);
      } else if (const auto* done = std::get_if<FrameDone>(&command)) {
        collector_->on_frame_done(done->id, done->fate, now);
      } else {
        begin(std::get<Start>(command));
      }
    });
    if ((finishing && !any) || (context_.control.stopping() && !stream_)) {
      collector_->conclude(context_.control.outcome(), now);
      concluded_ = true;
    }
    return any;
  }

  void begin(const Start& start) {
    ring_ = start.ring;
    port_ = start.port;
    const Downstream& steps = port_->downstream();
    collector_->start(ring_->slots(), steps.holds, steps.earlier.value_or(ResumePoint{}));
  }

  void advance(TimePoint now) override {
    RunControl& control = context_.control;
    if (control.stopping() && !port_closed_ && !control.halted()) collector_->request_stop();
    limit_waiting(now);
    collector_->advance(now);
  }

  void limit_waiting(TimePoint now) {
    due_ = TimePoint::max();
    const TimePoint hello_expected = finder_ ? finder_->hello_expected_until() : TimePoint();
    if (!stream_ && !has_connections() && !concluded_) {
      due_ = std::max(first_peer_due_, hello_expected);
      if (now >= due_)
        context_.control.halt_with(
            named(no_peer_came(to_string(options_.addresses()), finder_->last_answer())));
    } else if (const auto since = collector_->stranded_since()) {
      if (context_.control.stopping()) return stop_waiting(". It had not returned when this node stopped");
      const TimePoint due = std::max(*since + options_.connect_timeout, hello_expected);
      if (now >= due) return stop_waiting(did_not_return());
      due_ = due;
    }
  }

  void perform_actions(TimePoint /*now*/) override {
    if (!greeted_ && !concluded_ && collector_->stream()) take_stream(*collector_->stream());
    for (std::size_t peer = 0; peer < connections_.size(); ++peer) {
      if (!connections_[peer]) continue;
      for (const std::uint64_t credit : std::exchange(machine_of(peer).returned_credits(), {})) {
        connections_[peer]->guarded([&] { connections_[peer]->link().close_slot(credit); });
        waker_->wake();
      }
    }
    if (port_ == nullptr) return;
    hand_over(collector_->actions());
    if (port_closed_) return;
    const std::optional<Outcome>& outcome = collector_->outcome();
    RunControl& control = context_.control;
    if (outcome && outcome->status == Status::failed) {
      // Frames in the ring may have been written over, and must go no further.
      outcome->failure.frames_lost ? control.halt_with(named(outcome->failure))
                                   : control.stop_with(named(outcome->failure));
    }
    // A sender that we asked to stop was interrupted by us, which is no news.
    if (outcome && outcome->status == Status::interrupted &&
        (!control.stopping() || !outcome->failure.message.empty()))
      control.interrupt(outcome->failure.message);
    port_closed_ = outcome || control.halted();
    if (port_closed_) port_->close();
  }

  void take_stream(const StreamInfo& stream) {
    stream_ = stream;
    greet();
    for (std::size_t peer = 0; peer < connections_.size(); ++peer) {
      if (!connections_[peer])
        log::warning("{}: begins without {}, which has not connected", name_, label_of(peer));
    }
    // Nobody can come back to this stream, so the next receiver may have the address.
    const bool takes_paths = connections_.front() && connections_.front()->bond() != nullptr;
    if (!stream.resumable && !settings_.bands && !takes_paths && !context_.process.serving) finder_.reset();
  }

  void hand_over(Collector::Actions& actions) {
    if (!port_closed_ && !context_.control.halted()) {
      for (ResumePoint& earlier : actions.earlier) port_->take_over(std::move(earlier));
      for (auto& gap : actions.gaps) port_->skip(gap.ids, std::move(gap.reason));
      for (const auto& fill : actions.fills) {
        if (filler_) filler_->fill(fill.slot, fill.bytes);
      }
      for (const auto& arrival : actions.arrivals) {
        if (arrival.missing_bands != 0 && settings_.bands)
          log::sparingly(name_ + ": frames lack a band, whose rows are filled in; the report says whose");
        check_value(arrival);
        port_->publish(arrival.frame, arrival.slot);
      }
    }
    actions.earlier.clear();
    actions.gaps.clear();
    actions.fills.clear();
    actions.arrivals.clear();
  }

  /// So that no step follows a peer's counts out of the slot.
  void check_value(const Collector::Arrival& arrival) const try {
    if (stream_->format.is_table())
      TableView(stream_->format, ring_->slot(arrival.slot)).check(arrival.frame.bytes);
  } catch (const InputError& error) {
    throw protocol::Violation(error.what());
  }

  void on_attached(std::size_t peer) override { collector_->on_attached(peer); }

  void on_fenced(std::size_t peer, TimePoint now) override {
    collector_->disconnect(peer, now);
    const Collector::Sender& sender = collector_->senders()[peer];
    if (finder_ && sender.frames != std::exchange(frames_at_last_loss_, sender.frames))
      finder_->reset_back_off();
    if (concluded_ || sender.confirmed) return;
    if (sender.may_return || settings_.bands) {
      log::warning("{}: {}{}", name_, sender.failure.message,
                   sender.may_return ? fmt::format(". Waiting for {} to return", label_of(peer)) : "");
    }
    if (!collector_->stream() && !has_connections()) collector_ = make_collector();
  }

  bool is_finished(TimePoint now) const override { return collector_->finished(now); }
  TimePoint deadline() const override { return std::min(due_, collector_->deadline()); }

  void count(StepReport::Link& link) const override {
    link.credit_wait_s = to_seconds(collector_->credit_wait());
    link.duplicates = collector_->duplicates();
    link.checksum_failures = collector_->checksum_failures();
    link.incomplete = collector_->incomplete();
    for (std::size_t peer = 0; peer < connections_.size(); ++peer) {
      const Collector::Sender& sender = collector_->senders()[peer];
      const bool connected = sender.machine && sender.machine->accepted();
      const std::string absence = sender.hello ? sender.failure.message : "it has not connected";
      link.add({settings_.bands ? fmt::format("band {}", peer) : "sender", connected, sender.frames,
                sender.missed, std::max<std::uint64_t>(sender.accepts, 1) - 1, connected ? "" : absence});
    }
  }

  const ReceiverOptions settings_;
  std::shared_ptr<PeerFinder> finder_;
  std::unique_ptr<Collector> collector_;
  Mailbox<Command> commands_{*waker_};
  /// Written by the poller before `greeted_`, which it also sets if no stream comes.
  std::optional<StreamInfo> stream_;
  std::atomic<bool> greeted_{false};
  std::atomic<bool> finishing_{false};
  std::optional<BandFiller> filler_;

  // The poller's.
  const Ring* ring_ = nullptr;
  SourcePort* port_ = nullptr;
  std::uint64_t frames_at_last_loss_ = 0;
  bool attached_before_ = false;
  bool port_closed_ = false;
  bool concluded_ = false;
  TimePoint first_peer_due_;
  TimePoint due_ = TimePoint::max();
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<FrameSource> make_receiver(std::string name, const ReceiverOptions& options,
                                           const EndpointContext& context) {
  return std::make_unique<Receiver>(std::move(name), options, context);
}

}  // namespace framewire
