#pragma once

#include <memory>

#include "pipeline/link/link.h"
#include "pipeline/protocol/codec.h"
#include "pipeline/protocol/machine.h"
#include "pipeline/step/step.h"

namespace framewire {

/// The loop that joins a protocol machine to a link, common to both ends.
class Endpoint {
 public:
  virtual ~Endpoint() = default;

 protected:
  /// `peer` is "sender" or "receiver".
  Endpoint(std::string name, const char* peer, LinkOptions options, const StepContext& context);

  /// Runs on the poller thread until `machine` closes or the link fails. Returns the failure, if any.
  std::optional<Failure> run(protocol::Machine& machine);
  /// Stays until the peer has had time to read the machine's last message.
  void linger(const protocol::Machine& machine);

  /// Feeds the machine what the link reports, besides messages.
  virtual void take_link_events(const LinkEvents& events, TimePoint now) = 0;
  /// Feeds it what the engine has posted, and says whether there was anything.
  virtual bool take_commands(TimePoint now) = 0;
  /// Carries out its actions, besides sending messages.
  virtual void perform_actions() = 0;

  /// Link::attach(), from the thread that sets the stream up. Returns false if the poller ended meanwhile.
  bool attach(const Ring& ring);
  /// Call once the poller has ended.
  void close_link();
  void describe_link(StepReport& report, Duration credit_wait) const;
  Failure named(Failure failure) const;

  const std::string name_;
  const LinkOptions options_;
  const StepContext context_;
  const std::shared_ptr<Waker> waker_;
  std::unique_ptr<Link> link_;
  /// Set when run() has returned.
  std::atomic<bool> ended_{false};

 private:
  enum class Progress : std::uint8_t { none, other, frames };

  Progress turn(protocol::Machine& machine);
  void flush(protocol::Machine& machine);

  const char* peer_;
  protocol::Decoder decoder_;
  LinkEvents events_;
  std::vector<std::byte> encoded_;
  std::optional<LinkStatus> last_status_;
};

}  // namespace framewire
