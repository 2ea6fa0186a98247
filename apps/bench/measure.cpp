#include "apps/bench/measure.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "apps/link_trials/bare_loops.h"
#include "apps/link_trials/sampler.h"
#include "pipeline/base/core/text.h"
#include "pipeline/engine/status/limit.h"

namespace framewire::bench {
namespace {

using namespace trials;
using Kind = BareLoop::Kind;

/// A stage that is busy for this share of the time is the one that the others wait for.
constexpr double kSubstantial = 0.5;

/// A loop that bounds one of a case's streams, and whose hardware it runs on.
struct Bound {
  unsigned channel;
  Kind kind;
  bool near;

  auto operator<=>(const Bound&) const = default;
};

struct Placed {
  const End* end;
  bool near;
};

std::optional<Placed> find_end(const Case& subject, unsigned channel, bool sender) {
  for (const bool near : {true, false}) {
    for (const End& end : near ? subject.near : subject.far) {
      if (end.channel == channel && (end.side == Side::sender) == sender) return Placed{&end, near};
    }
  }
  return std::nullopt;
}

Kind copy_between(bool from_gpu, bool to_gpu) {
  if (from_gpu) return to_gpu ? Kind::gpu_copy : Kind::from_gpu;
  return to_gpu ? Kind::to_gpu : Kind::host_copy;
}

std::vector<Bound> bounds_of(const Case& subject, const std::string& transport) {
  if (subject.paced)
    return subject.far[0].side == Side::echo ? std::vector<Bound>{}
                                             : std::vector<Bound>{{0, Kind::doorbell, false}};
  std::vector<Bound> bounds;
  for (const unsigned channel : {0U, 1U}) {
    const auto from = find_end(subject, channel, true);
    const auto to = find_end(subject, channel, false);
    if (!from) continue;
    if (!to) {
      // A config with no link: its frames at least have to reach the device of its steps.
      bounds.push_back({channel, copy_between(from->end->on_gpu, subject.config_uses_gpu), true});
    } else if (transport == "shm") {
      const bool launch_bound = to->end->steps == Steps::stats && to->end->on_gpu;
      bounds.push_back(
          {channel, launch_bound ? Kind::copy_and_launch : copy_between(from->end->on_gpu, to->end->on_gpu),
           to->near});
    } else {
      bounds.push_back({channel, transport == "rdma" ? Kind::rdma_write : Kind::sockets, false});
      if (from->end->on_gpu) bounds.push_back({channel, Kind::from_gpu, from->near});
      if (to->end->on_gpu) bounds.push_back({channel, Kind::to_gpu, to->near});
    }
  }
  return bounds;
}

void add_to(Spread& total, const Spread& part) {
  total = {total.median + part.median, total.low + part.low, total.high + part.high};
}

/// Samples from several rounds.
struct Pool {
  std::vector<double> rates, p50, p99, max, cpu;

  void add(const Samples& samples) {
    rates.insert(rates.end(), samples.frames_per_s.begin(), samples.frames_per_s.end());
    p50.push_back(samples.latency.p50_us);
    p99.push_back(samples.latency.p99_us);
    max.push_back(samples.latency.max_us);
    cpu.push_back(samples.cpu_cores);
  }
  LatencySummary latency() const { return {quantile(p50, 0.5), quantile(p99, 0.5), quantile(max, 1)}; }
};

class Measurement {
 public:
  Measurement(const Case& subject, Peer& peer) : subject_(subject), peer_(peer) {
    result_.group = subject.group;
    result_.name = subject.name;
    result_.paced = subject.paced;
    result_.frame_bytes = subject.frame_bytes();
  }

  /// Returns false if the trial failed.
  bool run_round() {
    const Peer::Results results = peer_.run(subject_.transport, subject_.near, subject_.far, subject_.config);
    result_.loads.clear();
    result_.data_paths.clear();
    result_.fallbacks.clear();
    for (std::size_t i = 0; i < results.near.size(); ++i) take(subject_.near[i], results.near[i], near_);
    for (std::size_t i = 0; i < results.far.size(); ++i) take(subject_.far[i], results.far[i], far_);
    if (!result_.error.empty()) return false;
    for (const Bound& bound : bounds_of(subject_, result_.transport)) {
      const End& end = subject_.near.front();
      const BareLoop loop{bound.kind, result_.frame_bytes, end.seconds, end.connections};
      ceilings_[bound].add(bound.near ? run_local_loop(loop) : peer_.run(loop));
    }
    return true;
  }

  Result finish() {
    result_.emulated =
        result_.transport == "rdma" && (peer_.hardware().rdma_emulated || peer_.our_hardware().rdma_emulated);
    if (!result_.error.empty()) return std::move(result_);
    for (const auto& [channel, pool] : streams_) add_to(result_.frames_per_s, spread_of(pool.rates));
    result_.latency = streams_.begin()->second.latency();
    result_.near_cpu_cores = quantile(near_.cpu, 0.5);
    result_.far_cpu_cores = quantile(far_.cpu, 0.5);
    take_ceilings();
    result_.limited_by =
        subject_.paced ? "its set rate" : limiting_stage(result_.loads, result_.frame_bytes, result_.share());
    return std::move(result_);
  }

 private:
  void take(const End& end, const EndResult& outcome, Pool& process) {
    if (result_.error.empty()) result_.error = outcome.error;
    if (!outcome.transport.empty()) result_.transport = outcome.transport;
    if (!outcome.data_path.empty() && end.channel == 0) {
      result_.data_paths.insert(
          end.side == Side::sender ? result_.data_paths.begin() : result_.data_paths.end(),
          outcome.data_path);
    }
    if (outcome.dispatch.mode != DispatchReport().mode) result_.dispatch = outcome.dispatch;
    result_.fallbacks.insert(result_.fallbacks.end(), outcome.fallbacks.begin(), outcome.fallbacks.end());
    result_.loads.insert(result_.loads.end(), outcome.loads.begin(), outcome.loads.end());
    process.add(outcome.samples);
    // A stream is measured where it ends.
    const bool drains_a_relay = end.takes_unknown && end.channel == 1;
    if ((end.side != Side::receiver && !subject_.far.empty()) || drains_a_relay) return;
    streams_[end.channel].add(outcome.samples);
    result_.frames += outcome.frames;
    result_.verified_frames += outcome.verified_frames;
  }

  /// A stream's ceiling is the lowest of its bounds. Those of two streams add up, as links are full duplex.
  void take_ceilings() {
    std::map<unsigned, std::pair<Kind, Spread>> lowest;
    for (const auto& [bound, pool] : ceilings_) {
      const Spread rate = spread_of(pool.rates);
      const auto [entry, added] = lowest.try_emplace(bound.channel, bound.kind, rate);
      if (rate.median < entry->second.second.median) entry->second = {bound.kind, rate};
      result_.ceiling_latency = pool.latency();
    }
    std::vector<std::string> names;
    for (const auto& [channel, ceiling] : lowest) {
      names.emplace_back(name_of(ceiling.first));
      add_to(result_.ceiling_frames_per_s, ceiling.second);
    }
    result_.ceiling = join(names, " + ");
  }

  const Case& subject_;
  Peer& peer_;
  Result result_;
  std::map<unsigned, Pool> streams_;
  std::map<Bound, Pool> ceilings_;
  Pool near_;
  Pool far_;
};

}  // namespace

Spread spread_of(const std::vector<double>& values) {
  return {quantile(values, 0.5), quantile(values, 0.1), quantile(values, 0.9)};
}

double Result::share() const {
  if (ceiling.empty()) return 0;
  return paced ? ceiling_latency.p50_us / latency.p50_us : frames_per_s.median / ceiling_frames_per_s.median;
}

Result measure(const Case& subject, Peer& peer, int rounds) {
  Measurement measurement(subject, peer);
  for (int round = 0; round < rounds && measurement.run_round(); ++round) {
  }
  return measurement.finish();
}

std::string limiting_stage(const std::vector<StepLoad>& loads, std::size_t frame_bytes,
                           double share_of_ceiling) {
  // Both ends as one pipeline, which begins with the ring that is fullest.
  std::vector<StepLoad> sorted = loads;
  std::ranges::stable_sort(sorted, std::greater(), &StepLoad::starved);
  Outline outline;
  StepPaces paces;
  for (const StepLoad& load : sorted) {
    // Steps that share a pass have one figure between them.
    outline.push_back({.name = load.name, .group = load.is_link ? "" : std::to_string(load.busy)});
    paces[load.name] = {1, load.busy, load.starved, load.is_link};
  }
  const Limit limit = find_limit(outline, paces, 0);
  if (limit.cause == Limit::Cause::step) return join(limit.steps, "+");
  // Small frames keep a link in use without filling it.
  if (share_of_ceiling < kSubstantial && frame_bytes <= kSmallFrameBytes) return "the cost of each frame";
  return limit.cause == Limit::Cause::slots ? "too few slots" : "the link";
}

}  // namespace framewire::bench
