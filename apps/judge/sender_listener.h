#pragma once

#include <list>

#include "apps/judge/tapped_link.h"
#include "apps/judge/verdicts.h"
#include "pipeline/transport/endpoint/pending_connection.h"

namespace framewire::judge {

/// Listens as a `receive` step does, for a sender to judge. A caller whom `allow` or the token keeps out is
/// logged, and is not judged.
class SenderListener {
 public:
  /// Judged frames are acknowledged and discarded. So without `judges_any`, a sender that asks for resuming
  /// or accounts, and may be looking for its real receiver, is logged and told to try again.
  SenderListener(LinkOptions options, bool judges_any);
  SenderListener(const SenderListener&) = delete;
  SenderListener& operator=(const SenderListener&) = delete;

  /// Adds to `plan` and returns at once, unless a sender has said hello: then it takes that one's stream.
  std::optional<Judgement> poll(SleepPlan& plan, RunControl& control);

 private:
  struct Caller {
    TappedLink* tap;
    PendingConnection connection;
    bool is_put_off = false;
  };

  LinkOptions as_receiver(LinkOptions options);
  void judge_greeting(const std::string& peer, const std::string& reason);
  void put_off_if_in_earnest(Caller& caller) const;
  Judgement judge_stream(Caller& caller, RunControl& control) const;
  static std::optional<Judgement> judge_failure(Caller& caller);

  bool judges_any_;
  LinkOptions options_;
  Rendezvous rendezvous_;
  std::list<Caller> callers_;
  std::optional<Judgement> bad_greeting_;
};

}  // namespace framewire::judge
