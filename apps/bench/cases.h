#pragma once

#include <optional>
#include <string>
#include <vector>

#include "apps/bench/job.h"
#include "apps/link_trials/trial.h"

namespace framewire::bench {

/// One line of the benchmark.
struct Case {
  std::string group;
  /// Unique within its group.
  std::string name;
  trials::Transport transport{};
  /// The ends that run here, and on the peer.
  std::vector<trials::End> near;
  std::vector<trials::End> far;
  /// Whether it is paced, and so shows latency and not throughput.
  bool paced = false;
  /// The user's own config, which runs in place of the near end.
  const PipelineConfig* config = nullptr;
  bool config_uses_gpu = false;
  /// It runs in place of the near end too.
  std::optional<Job> job{};

  std::string id() const { return group + "/" + name; }
  std::size_t frame_bytes() const { return FrameFormat{near.front().shape, near.front().dtype}.bytes(); }
};

struct Rig {
  /// The first is the main one.
  std::vector<trials::Transport> transports;
  bool near_gpu = false;
  bool far_gpu = false;
  double seconds = 1;
};

/// Every case that the rig can run. The first is the headline: reference frames from the host into the
/// peer's GPU, if it has one.
std::vector<Case> standard_cases(const Rig& rig);

/// Frames from here to the peer.
Case one_way(const Rig& rig, trials::Transport transport, bool from_gpu, bool to_gpu,
             std::size_t frame_bytes);

}  // namespace framewire::bench
