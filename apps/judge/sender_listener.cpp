#include "apps/judge/sender_listener.h"

#include "apps/judge/examination.h"
#include "pipeline/base/core/random.h"
#include "pipeline/base/core/text.h"

namespace framewire::judge {
namespace {

/// Past this the oldest gives way, so that callers without the token cannot keep a sender out.
constexpr std::size_t kMaxCallers = 8;

Judgement greeted(const TappedLink& link) {
  const LinkStatus status = link.status();
  Judgement judgement{status.peer, status.transport};
  judgement.verdicts.kept(Rule::greeting, "a sender's, of link version 1");
  return judgement;
}

}  // namespace

SenderListener::SenderListener(LinkOptions options, bool judges_any)
    : judges_any_(judges_any), options_(as_receiver(std::move(options))), rendezvous_(options_, "doctor") {}

LinkOptions SenderListener::as_receiver(LinkOptions options) {
  options.listen = true;
  options.role = LinkRole::receiver;
  options.takes_compressed = true;
  options.takes_tables = true;
  // Or a sender that has two of our addresses would take us for two receivers, and wait for the second.
  options.identity = random_identity();
  // With a token, nobody is known to be the sender until after the greeting.
  if (!options.token)
    options.on_turned_away = [this](const auto& peer, const auto& reason) { judge_greeting(peer, reason); };
  return options;
}

void SenderListener::judge_greeting(const std::string& peer, const std::string& reason) {
  if (bad_greeting_) return;
  bad_greeting_ = Judgement{peer, split(to_string(options_.address), ':').front()};
  bad_greeting_->verdicts.broken(Rule::greeting, reason);
}

std::optional<Judgement> SenderListener::poll(SleepPlan& plan, RunControl& control) {
  if (auto meeting = rendezvous_.accept()) {
    auto tapped = std::make_unique<TappedLink>(std::move(meeting->link));
    TappedLink* tap = tapped.get();
    meeting->link = std::move(tapped);
    if (callers_.size() == kMaxCallers) callers_.pop_front();
    callers_.push_back({tap, PendingConnection(std::move(*meeting), options_)});
    plan.stay_awake();
  }
  if (bad_greeting_) return bad_greeting_;
  rendezvous_.plan_sleep(plan);
  for (auto caller = callers_.begin(); caller != callers_.end();) {
    const bool is_open = caller->connection.advance();
    put_off_if_in_earnest(*caller);
    if (!is_open) {
      if (auto judgement = judge_failure(*caller)) return judgement;
      caller = callers_.erase(caller);
      continue;
    }
    if (caller->connection.ready() && caller->connection.new_peer().joins)
      caller->connection.refuse({protocol::RefusalCode::unavailable, "doctor judges one path"});
    if (caller->connection.ready()) {
      const protocol::Hello& hello = caller->connection.new_peer().hello;
      if (hello.bands == 1 && (hello.features & protocol::kBands) == 0) return judge_stream(*caller, control);
      caller->connection.refuse({protocol::RefusalCode::stream,
                                 "doctor judges senders of whole frames: band 0 of 1, without feature 4"});
    }
    caller->tap->take_heard();
    caller->connection.plan_sleep(plan);
    ++caller;
  }
  return std::nullopt;
}

void SenderListener::put_off_if_in_earnest(Caller& caller) const {
  const auto& hello = caller.connection.handshake().hello();
  if (judges_any_ || caller.is_put_off || !hello) return;
  if ((hello->features & (protocol::kResume | protocol::kAccounts)) == 0) return;
  caller.is_put_off = true;
  const std::string reason =
      "'framewire doctor' listens here, and would discard the frames; to have it judge a sender that asks "
      "for resuming or accounts, give it --judge";
  log_turned_away(caller.connection.peer(), reason);
  if (caller.connection.ready()) caller.connection.refuse({protocol::RefusalCode::unavailable, reason});
}

Judgement SenderListener::judge_stream(Caller& caller, RunControl& control) const {
  Judgement judgement = greeted(*caller.tap);
  examine(std::move(caller.connection.new_peer()), *caller.tap, options_.timeout, control, judgement);
  return judgement;
}

std::optional<Judgement> SenderListener::judge_failure(Caller& caller) {
  PendingConnection& connection = caller.connection;
  // A sender with several addresses holds its hello back while it waits for the others.
  if (caller.is_put_off || (connection.has_only_asked() && !connection.broken_rule())) return std::nullopt;
  const std::string reason = connection.take_failure().value_or(Failure{"it left"}).message;
  if (!connection.handshake().proven()) {
    log_turned_away(connection.peer(), reason);
    return std::nullopt;
  }
  Judgement judgement = greeted(*caller.tap);
  if ((connection.new_peer().hello.features & protocol::kBands) != 0) {
    judgement.error = reason;
  } else {
    judgement.verdicts.broken(connection.broken_rule().value_or(Rule::hello), reason);
  }
  return judgement;
}

}  // namespace framewire::judge
