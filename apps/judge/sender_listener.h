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
  explicit SenderListener(LinkOptions options);
  SenderListener(const SenderListener&) = delete;
  SenderListener& operator=(const SenderListener&) = delete;

  /// Adds to `plan` and returns at once, unless a sender has said hello: then it takes that one's stream.
  std::optional<Judgement> poll(SleepPlan& plan, RunControl& control);

 private:
  struct Caller {
    TappedLink* tap;
    PendingConnection connection;
  };

  LinkOptions as_receiver(LinkOptions options);
  void judge_greeting(const std::string& peer, const std::string& reason);
  Judgement judge_stream(Caller& caller, RunControl& control) const;
  static std::optional<Judgement> judge_failure(Caller& caller);

  LinkOptions options_;
  Rendezvous rendezvous_;
  std::list<Caller> callers_;
  std::optional<Judgement> bad_greeting_;
};

}  // namespace framewire::judge
