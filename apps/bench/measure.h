#pragma once

#include "apps/bench/cases.h"
#include "apps/link_trials/peer.h"

namespace framewire::bench {

/// The median of a case's windows or a job's rounds, and their tenth and ninetieth percentiles.
struct Spread {
  double median = 0;
  double low = 0;
  double high = 0;
};

Spread spread_of(const std::vector<double>& values);

struct Result {
  std::string group;
  std::string name;
  bool paced = false;
  std::size_t frame_bytes = 0;
  /// Empty if all went well.
  std::string error;
  std::string transport;
  bool emulated = false;
  /// The sender's, then the receiver's.
  std::vector<std::string> data_paths;
  std::uint64_t frames = 0;
  std::uint64_t verified_frames = 0;
  Spread frames_per_s;
  LatencySummary latency;
  /// This process's and the peer's.
  double near_cpu_cores = 0;
  double far_cpu_cores = 0;
  DispatchReport dispatch;
  std::vector<Fallback> fallbacks;

  /// The bare loop that it is held against, if any.
  std::string ceiling;
  Spread ceiling_frames_per_s;
  LatencySummary ceiling_latency;
  std::string limited_by;
  /// In the last round.
  std::vector<trials::StepLoad> loads;

  std::optional<Job> job;
  /// For a job: the bare loop that brings uncompressed frames to its device, and so gives line rate.
  std::string line;
  Spread line_frames_per_s;

  std::string id() const { return group + "/" + name; }
  double gbit_s(double rate) const { return rate * static_cast<double>(frame_bytes) * 8 / 1e9; }
  double gb_s() const { return gbit_s(frames_per_s.median) / 8; }
  double times_line_rate() const { return frames_per_s.median / line_frames_per_s.median; }
  /// Its rate over the ceiling's; for a paced case, the ceiling's median latency over its own.
  double share() const;
};

/// Runs the case `rounds` times, with its ceiling after each, so that both meet the same noise.
Result measure(const Case& subject, trials::Peer& peer, int rounds);

/// The stage that holds a stream back, judged by how busy each was.
std::string limiting_stage(const std::vector<trials::StepLoad>& loads, std::size_t frame_bytes,
                           double share_of_ceiling);

}  // namespace framewire::bench
