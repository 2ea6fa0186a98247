#include "pipeline/transport/endpoint/sender.h"

#include <variant>

#include "pipeline/base/core/fingerprint.h"
#include "pipeline/base/core/log.h"
#include "pipeline/base/core/mailbox.h"
#include "pipeline/base/core/random.h"
#include "pipeline/base/core/text.h"
#include "pipeline/transport/endpoint/endpoint.h"
#include "pipeline/transport/endpoint/outage_timer.h"
#include "pipeline/transport/endpoint/routes.h"
#include "pipeline/transport/link/checksum_link.h"
#include "pipeline/transport/link/decoding_link.h"

namespace framewire {
namespace {

using protocol::Distributor;
using ReceiverState = Distributor::Receiver::State;

/// How long a service's later streams wait for a receiver that does not answer, when others do.
constexpr std::chrono::milliseconds kStragglerWait(200);

protocol::Checksums checksums_for(const SenderOptions& options) {
  using enum protocol::Checksums;
  if (options.checksums) return *options.checksums ? required : off;
  const auto is_local = [](const Address& address) { return address.scheme == Scheme::shm; };
  return std::ranges::all_of(options.addresses, is_local) ? off : offered;
}

LinkOptions link_for(const SenderOptions& options) {
  LinkOptions link = options.link;
  link.asks_identity = options.addresses.size() > 1;
  return link;
}

std::unique_ptr<Distributor> distributor_for(StreamInfo stream, const SenderOptions& options,
                                             std::size_t receivers, std::uint32_t source_slots) {
  // Frames that were processed in another way are another stream, and must not be added to the first.
  stream.identity[1] ^= stream.recipe;
  for (auto& [name, value] : stream.attributes) {
    if (name.starts_with(kBandPrefix))
      value = fmt::format("{:016x}", Fingerprint().add(value).add(stream.recipe).value()[0]);
  }
  return std::make_unique<Distributor>(
      stream,
      protocol::DistributorOptions{receivers, options.window, source_slots, options.on_full,
                                   checksums_for(options), options.band, options.link.timeout,
                                   random_identity(), options.link.reconnect, options.decode != nullptr});
}

class Sender final : public FrameSink, Endpoint {
 public:
  Sender(std::string name, const SenderOptions& options, const StreamInfo& stream, const Ring& ring,
         const EndpointContext& context)
      : Endpoint(std::move(name), "receiver", 0, link_for(options), context),
        settings_(options),
        is_first_stream_(stream.number == 1),
        format_(stream.format),
        fields_(protocol::hello_for(stream).fields),
        ring_(ring),
        routes_(name_, options_.timeout),
        held_(ring.slots()) {
    for (const Address& address : options.addresses) routes_.add(address, open_finder(address));
    thread_ = context_.pollers.start(name_, [this, stream] { poll(stream); });
  }

  ~Sender() override {
    if (!thread_.joinable()) return;
    Sender::end();
    Sender::finish();
  }

  bool await_ready() override {
    answered_.wait(false);
    return begun_;
  }

  Downstream downstream() const override { return downstream_; }
  void take(FrameRef frame) override { commands_.post(std::move(frame)); }
  void skip(Range ids, const std::string& reason) override { commands_.post(protocol::Gap{ids, reason}); }
  void take_over(const ResumePoint& earlier) override {
    commands_.post(std::make_unique<ResumePoint>(earlier));
  }
  void end() override { commands_.post(NoMoreFrames{}); }
  void finish() override { thread_.join(); }
  void describe(StepReport& report) const override {
    describe_link(report);
    if (!any_decoded_) describe_compression(report, format_);
  }

 private:
  struct NoMoreFrames {};
  using Command = std::variant<NoMoreFrames, FrameRef, protocol::Gap, std::unique_ptr<ResumePoint>>;

  void poll(const StreamInfo& stream) {
    count_receivers();
    distributor_ = distributor_for(stream, settings_, connections_.size(),
                                   std::min(ring_.slots(), settings_.frames_under_way));
    run();
    routes_.close();
    settle_frames();
    for (const std::uint32_t slot : distributor_->untransmitted_slots()) held_[slot].settle(Fate::failed);
    for (FrameRef& frame : held_) frame.settle(Fate::unknown);
    answer();
    // Frames that the engine still hands over will never be sent.
    while (!no_more_frames_) {
      const bool any = commands_.drain([this](const Command& command) {
        no_more_frames_ |= std::holds_alternative<NoMoreFrames>(command);
      });
      if (!any) waker_->sleep();
    }
  }

  Duration wait_for_stragglers() const { return is_first_stream_ ? options_.timeout : kStragglerWait; }

  void count_receivers() {
    const TimePoint due = first_peer_due(outage_.since(Clock::now()));
    first_answer_at_ = routes_.survey(wait_for_stragglers(), due, context_.control, *waker_);
    if (first_answer_at_) outage_ = OutageTimer(options_.timeout);
    if (settings_.band) routes_.unite();
    connections_.resize(routes_.receivers());
    announced_.resize(routes_.receivers());
  }

  void answer() {
    if (!answered_.exchange(true)) answered_.notify_all();
  }

  protocol::SenderMachine& machine_of(std::size_t peer) const {
    return *distributor_->receivers()[peer].machine;
  }

  bool meet_peers(TimePoint now) override {
    bool met = false;
    for (std::size_t peer = 0; peer < connections_.size() && !parting_; ++peer) {
      const Distributor::Receiver& receiver = distributor_->receivers()[peer];
      if (receiver.state == ReceiverState::absent) {
        met |= meet(peer, now);
      } else if (connections_[peer] && connections_[peer]->bond() != nullptr && receiver.attached &&
                 receiver.machine->ready()) {
        met |= add_path(peer, now);
      }
    }
    // A path that has begun to rest is waited for no longer.
    const TimePoint was_due = std::exchange(routes_due_, routes_.deadline(now));
    return met || routes_due_ != was_due;
  }

  bool meet(std::size_t peer, TimePoint now) {
    if (auto answer = routes_.find_first(peer, now)) {
      connect(peer, std::move(answer->peer), answer->record, now);
      return true;
    }
    if (routes_.paths_to(peer) == 0) {
      distributor_->merge(peer);
      return true;
    }
    // What kept a receiver away once may pass, if it has been here before.
    const std::optional<Failure> obstacle = routes_.obstacle(peer);
    if (!obstacle || distributor_->receivers()[peer].accepts > 0) return false;
    routes_.stop_dialling(peer);
    distributor_->write_off(peer, *obstacle);
    report_departure(peer);
    return true;
  }

  bool add_path(std::size_t peer, TimePoint now) {
    Bond& bond = *connections_[peer]->bond();
    protocol::SenderMachine& machine = machine_of(peer);
    auto path = routes_.find_further(peer, bond, machine.has(protocol::kResume), now);
    if (!path) return false;
    if (bond.can_take(*path->peer.link)) {
      bond.join({std::move(path->peer.link), std::move(path->peer.decoder), machine.epoch(),
                 machine.terms().timeout_ms, path->record});
    } else {
      machine.lose({fmt::format("leaves TCP, since {} answers by RDMA", path->record->name)});
    }
    return true;
  }

  void connect(std::size_t peer, NewPeer receiver, const std::shared_ptr<PathRecord>& path, TimePoint now) {
    protocol::SenderMachine& machine = distributor_->connect(peer, random_identity(), now);
    const std::optional<bool> takes_compressed = receiver.takes_compressed;
    prepare_for_paths(receiver, path);
    if (checksums_for(settings_) != protocol::Checksums::off) {
      receiver.link = with_checksums(std::move(receiver.link), LinkRole::sender,
                                     [&machine] { return machine.terms().checksum_kind; });
    }
    if (format_.is_compressed()) {
      const auto wanted = [takes_compressed, &machine] {
        return takes_compressed ? !*takes_compressed : !machine.has(protocol::kCompressed);
      };
      receiver.link = with_decoding(std::move(receiver.link),
                                    {format_.with(Codec::none).bytes(), wanted,
                                     [this](std::uint32_t slot) { return held_[slot].stamp().bytes; },
                                     std::bind_front(&Sender::decode, this)});
    }
    open_connection(peer, std::move(receiver), machine, path->name);
    // Else only the accept tells which ring the frames will leave from.
    if (!format_.is_compressed() || takes_compressed) attach_ring(peer);
  }

  void decode(std::uint64_t id, std::span<const std::byte> chunk, std::span<std::byte> array) const try {
    settings_.decode(chunk, array);
  } catch (const InputError& error) {
    throw InputError(fmt::format("frame {}: {}", id, error.what()));
  }

  void attach_ring(std::size_t peer) {
    attach(peer, ring_.part({0, ring_.frame_bytes()}), begun_ || connections_.size() > 1);
  }

  void take_link_events(std::size_t peer, const LinkEvents& events, TimePoint /*now*/) override {
    for (const std::uint64_t credit : events.written) machine_of(peer).on_written(credit);
  }

  bool take_commands(TimePoint /*now*/) override {
    return commands_.drain([this](Command command) {
      if (auto* frame = std::get_if<FrameRef>(&command)) {
        distributor_->offer(frame->stamp(), frame->slot());
        held_[frame->slot()] = std::move(*frame);
      } else if (auto* gap = std::get_if<protocol::Gap>(&command)) {
        distributor_->skip(gap->ids, gap->reason);
      } else if (const auto* earlier = std::get_if<std::unique_ptr<ResumePoint>>(&command)) {
        distributor_->take_over(**earlier);
      } else {
        no_more_frames_ = true;
        distributor_->end(context_.control.outcome());
      }
    });
  }

  void advance(TimePoint now) override {
    RunControl& control = context_.control;
    due_ = TimePoint::max();
    if (!parting_) {
      distributor_->advance(now);
      // Halted before any frame is let go, so that nothing overwrites what a peer may still be reading.
      if (const auto failure = distributor_->failure()) control.halt_with(named(*failure));
      if (!distributor_->done()) limit_waiting(now);
    }
    if (control.halted()) {
      part(control.outcome().failure);
    } else if (control.stopping() && !begun_) {
      part({"it was stopped before the stream began"});
    } else if (distributor_->done()) {
      part({"the stream ended before this receiver had accepted it"});
    }
  }

  void part(const Failure& why) {
    parting_ = true;
    for (std::size_t peer = 0; peer < connections_.size(); ++peer) {
      if (connections_[peer]) machine_of(peer).abort(why);
    }
  }

  void limit_waiting(TimePoint now) {
    if (distributor_->serving() > 0) outage_.on_served(now);
    if (has_connections()) return;
    const TimePoint since = outage_.since(now);
    due_ = begun_ ? since + options_.connect_timeout : first_peer_due(since);
    const bool stopped = context_.control.stopping() && context_.control.outcome().status != Status::ok;
    const bool cut_short = stopped && outage_.last_chance(now) < due_;
    if (cut_short) due_ = outage_.last_chance(now);
    if (now < due_ || context_.control.halted()) return;
    const std::string why = cut_short ? ". It had not returned when this node stopped" : did_not_return();
    context_.control.halt_with(
        named(begun_ ? Failure{last_loss_ + why + last_attempt(routes_.last_answer())} : nobody_answered()));
  }

  Failure nobody_answered() const {
    std::vector<std::string> addresses;
    addresses.reserve(connections_.size());
    for (const Address& address : settings_.addresses) addresses.push_back(to_string(address));
    return no_peer_came(join(addresses, " or "), last_loss_.empty() ? routes_.last_answer() : last_loss_);
  }

  void perform_actions(TimePoint now) override {
    for (std::size_t peer = 0; peer < connections_.size(); ++peer) {
      if (!connections_[peer]) continue;
      protocol::SenderMachine& machine = machine_of(peer);
      connections_[peer]->guarded([&] {
        for (const auto& write : machine.writes())
          connections_[peer]->link().write_frame(write.credit, write.header, write.source_slot);
      });
      machine.writes().clear();
      if (!announced_[peer] && machine.accepted()) announce(peer);
    }
    settle_frames();
    if (!begun_ && !parting_ && distributor_->serving() > 0) begin_if_gathered(now);
    if (distributor_->stop_requested() && !no_more_frames_ && !context_.control.stopping()) {
      log::info("{}: the receiver asks to end the stream", name_);
      context_.control.interrupt();
    }
  }

  void settle_frames() {
    for (const Distributor::Settlement& settlement : distributor_->settlements()) {
      if (settlement.fate.empty()) outage_.on_delivery();
      held_[settlement.slot].settle(settlement.fate.empty() ? Fate::completed : Fate::dropped,
                                    settlement.fate);
    }
    distributor_->settlements().clear();
  }

  void announce(std::size_t peer) {
    announced_[peer] = true;
    if (!connections_[peer]->attach_begun()) attach_ring(peer);
    note_checksums(machine_of(peer).has(protocol::kChecksums));
    any_decoded_ |= format_.is_compressed() && !machine_of(peer).has(protocol::kCompressed);
    report_what_is_left_out(machine_of(peer));
    log::info("{}: {} to {}", name_,
              distributor_->receivers()[peer].accepts == 0 ? "sending frames" : "reconnected",
              routes_.name_of(peer));
  }

  void report_what_is_left_out(const protocol::SenderMachine& machine) const {
    if (format_.is_compressed() && !machine.has(protocol::kCompressed)) {
      context_.control.add_fallback(
          {name_, "compression", "bslz4", "none", "the receiver takes no compressed frames",
           fmt::format("{}; or write 'compression: none'", protocol::kRemedyForCompression)});
    }
    if (fields_.empty() || machine.has(protocol::kFields)) return;
    std::vector<std::string> names;
    names.reserve(fields_.size());
    for (const Field& field : fields_) names.push_back(field.name);
    context_.control.add_fallback({name_, "fields", join(names, ", "), "none",
                                   "the receiver does not take these fields",
                                   "update the receiver, and give all its senders the same fields"});
  }

  /// The others get a moment to join, so that a short stream is shared too and a resumed one is known whole.
  void begin_if_gathered(TimePoint now) {
    if (!first_served_at_) first_served_at_ = now;
    const auto in_state = [this](ReceiverState state) {
      return static_cast<std::size_t>(
          std::ranges::count(distributor_->receivers(), state, &Distributor::Receiver::state));
    };
    const bool preparing = in_state(ReceiverState::connected) > distributor_->serving();
    bool awaits_paths = false;
    for (std::size_t peer = 0; peer < connections_.size(); ++peer)
      awaits_paths |=
          connections_[peer] && connections_[peer]->bond() != nullptr && routes_.awaits_paths(peer);
    // Those that are absent have been waited for since the first answered.
    const TimePoint since =
        preparing || awaits_paths ? *first_served_at_ : first_answer_at_.value_or(*first_served_at_);
    due_ = since + (preparing ? options_.timeout : wait_for_stragglers());
    if (distributor_->lacks_a_share() && now >= due_) {
      if (!std::exchange(awaits_shares_, true))
        log::warning("{}: waits for the other receivers, which may have frames of this stream already",
                     name_);
      due_ = *first_served_at_ + options_.connect_timeout;
    }
    if ((preparing || awaits_paths || in_state(ReceiverState::absent) > 0) && now < due_) return;
    begin();
  }

  void begin() {
    downstream_ = {distributor_->earlier(), 0, settings_.on_full != protocol::OnFull::block};
    if (connections_.size() == 1) {
      downstream_.reached = distributor_->receivers().front().history.reached();
      downstream_.given = distributor_->receivers().front().history.completed();
    }
    for (std::size_t peer = 0; peer < connections_.size(); ++peer) {
      if (connections_[peer]) {
        const auto holds = std::min(machine_of(peer).terms().holds, kMaxSlots) *
                           static_cast<std::uint32_t>(connections_.size());
        downstream_.holds = std::max(downstream_.holds, holds);
      }
    }
    for (const Routes::Route& route : routes_.routes()) {
      const bool is_absent = distributor_->receivers()[route.receiver].state == ReceiverState::absent;
      if (is_absent || (connections_[route.receiver] && !route.taken_at && route.record->failure.empty()))
        log::warning("{}: begins without {}, which does not answer", name_, route.record->name);
    }
    due_ = TimePoint::max();
    begun_ = true;
    answer();
  }

  void on_attached(std::size_t peer) override { distributor_->on_attached(peer); }

  void on_fenced(std::size_t peer, TimePoint now) override {
    const bool fell_silent = machine_of(peer).fell_silent();
    distributor_->disconnect(peer);
    const Distributor::Receiver& receiver = distributor_->receivers()[peer];
    const bool was_serving = announced_[peer];
    announced_[peer] = false;
    routes_.on_lost(peer, was_serving && outage_.on_loss(now), fell_silent, now);
    if (receiver.state != ReceiverState::absent) routes_.stop_dialling(peer);
    if (parting_ || receiver.state == ReceiverState::finished) return;
    if (receiver.failure.message.empty()) {
      if (!was_serving) return;
      log::info("{}: {} has left, and is dialled in case it returns", name_, routes_.name_of(peer));
      return;
    }
    if (was_serving || !begun_) last_loss_ = receiver.failure.message;
    if (receiver.state == ReceiverState::failed) return report_departure(peer);
    const std::string line = fmt::format("{}: {}. {}", name_, receiver.failure.message,
                                         options_.listen ? "Waiting for it" : "Trying again");
    was_serving ? log::warning("{}", line) : log::sparingly(line);
  }

  void report_departure(std::size_t peer) const {
    if (distributor_->failure()) return;
    log::error("{}: goes on without {}: {}", name_, routes_.name_of(peer),
               distributor_->receivers()[peer].failure.message);
  }

  bool is_finished(TimePoint /*now*/) const override { return parting_ && !has_connections(); }

  TimePoint deadline() const override {
    return parting_ ? TimePoint::max() : std::min({due_, routes_due_, distributor_->deadline()});
  }

  void count(StepReport::Link& link) const override {
    link.credit_wait_s = to_seconds(distributor_->credit_wait());
    link.resent = distributor_->resent();
    link.possibly_duplicated = distributor_->possibly_duplicated();
    routes_.describe(distributor_->receivers(), link);
  }

  const SenderOptions settings_;
  const bool is_first_stream_;
  const FrameFormat format_;
  const std::vector<Field> fields_;
  const Ring& ring_;
  Routes routes_;
  /// From when it is known how many receivers there are.
  std::unique_ptr<Distributor> distributor_;
  Mailbox<Command> commands_{*waker_};
  /// By slot.
  std::vector<FrameRef> held_;
  /// By peer: whether its connection has been accepted.
  std::vector<bool> announced_;

  /// The poller writes these two before `answered_`.
  Downstream downstream_;
  bool begun_ = false;
  std::atomic<bool> answered_{false};
  std::optional<TimePoint> first_answer_at_;
  std::optional<TimePoint> first_served_at_;
  bool awaits_shares_ = false;
  /// Whether some receiver has been sent arrays in place of chunks.
  bool any_decoded_ = false;
  bool no_more_frames_ = false;
  bool parting_ = false;

  OutageTimer outage_{options_.timeout};
  std::string last_loss_;
  TimePoint due_ = TimePoint::max();
  TimePoint routes_due_ = TimePoint::max();
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<FrameSink> make_sender(std::string name, const SenderOptions& options,
                                       const StreamInfo& stream, const Ring& ring,
                                       const EndpointContext& context) {
  return std::make_unique<Sender>(std::move(name), options, stream, ring, context);
}

}  // namespace framewire
