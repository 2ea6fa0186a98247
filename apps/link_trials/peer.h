#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "apps/link_trials/channel.h"
#include "apps/link_trials/run_end.h"
#include "apps/process/child_process.h"

namespace framewire::trials {

/// The other side of our trials. It always listens for their links, and we connect.
class Peer {
 public:
  /// With no `address`, a second process on this host.
  Peer(const std::string& address, Access access);
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  ~Peer();

  bool is_local() const { return child_ != nullptr; }
  const Hardware& our_hardware() const { return ours_; }
  const Hardware& hardware() const { return theirs_; }
  /// Those that trials can use, the fastest first.
  const std::vector<Transport>& transports() const { return transports_; }

  /// Where the links of a trial over `transport` will be.
  Channels channels(Transport transport);

  struct Results {
    std::vector<EndResult> near;
    std::vector<EndResult> far;
  };
  /// Runs `near` here, or `config` in their place, and `far` there, all at once.
  Results run(Transport transport, const std::vector<End>& near, const std::vector<End>& far,
              const PipelineConfig* config = nullptr);
  /// Runs `far` there while `near`, which must not throw, runs here.
  std::vector<EndResult> run_beside(Transport transport, const std::vector<End>& far, double seconds,
                                    const std::function<void()>& near);
  /// Runs a loop there, or if it needs the network, from here to there.
  Samples run(const BareLoop& loop);

 private:
  Address address_;
  Access access_;
  std::unique_ptr<ChildProcess> child_;
  Channel channel_;
  Hardware ours_;
  Hardware theirs_;
  std::vector<Transport> transports_;
};

/// Serves the trials at `address` of the Peer on `channel`, until it says goodbye.
void serve_trials(const Address& address, const Access& access, Channel channel);

nlohmann::ordered_json to_json(const Hardware& hardware);

}  // namespace framewire::trials
