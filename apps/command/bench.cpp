#include <fmt/core.h>

#include <algorithm>

#include "apps/bench/job_cases.h"
#include "apps/bench/measure_job.h"
#include "apps/bench/output.h"
#include "apps/bench/own_config.h"
#include "apps/command/commands.h"
#include "apps/command/shape_option.h"
#include "apps/process/exit_status.h"
#include "apps/process/signals.h"
#include "pipeline/base/core/text.h"
#include "pipeline/engine/plan/planner.h"

namespace framewire {
namespace {

using namespace bench;

Rig rig_of(const trials::Peer& peer, const BenchArguments& arguments) {
  Rig rig{peer.transports(), !peer.our_hardware().gpu.empty(), !peer.hardware().gpu.empty(),
          arguments.seconds};
  if (arguments.transport.empty()) return rig;
  std::erase_if(rig.transports,
                [&](trials::Transport transport) { return arguments.transport != name_of(transport); });
  if (rig.transports.empty()) {
    throw InputError(
        fmt::format("{} is not available here; 'framewire doctor' says why", arguments.transport));
  }
  return rig;
}

std::vector<Case> chosen_cases(const Rig& rig, const BenchArguments& arguments) {
  const std::vector<std::string>& beginnings = arguments.only;
  std::vector<Case> jobs =
      job_cases(rig, shape_of_option(arguments.shape, {2, 8}), arguments.folders.size(), arguments.writers);
  if (beginnings.empty() && !arguments.folders.empty()) return jobs;
  std::vector<Case> all = standard_cases(rig);
  // Jobs measure this host, which is then the sensor's.
  if (beginnings.empty() && !arguments.peer.connect.empty()) return all;
  std::ranges::move(jobs, std::back_inserter(all));
  if (beginnings.empty()) return all;
  std::vector<std::string> ids;
  std::ranges::transform(all, std::back_inserter(ids), &Case::id);
  for (const std::string& beginning : beginnings) {
    if (std::ranges::none_of(ids, [&](const std::string& id) { return id.starts_with(beginning); })) {
      throw InputError(
          fmt::format("no case on this rig begins with '{}'; {}", beginning, suggestion(beginning, ids)));
    }
  }
  std::erase_if(all, [&](const Case& one) {
    return std::ranges::none_of(
        beginnings, [&](const std::string& beginning) { return one.id().starts_with(beginning); });
  });
  return all;
}

/// Keeps the results so far if the peer is lost or the user interrupts.
void measure_all(const std::vector<Case>& cases, trials::Peer& peer, Benchmark& benchmark) {
  JobBench jobs(peer, benchmark.folders);
  for (const Case& subject : cases) {
    fmt::print(stderr, "[{}/{}] {} ... ", benchmark.results.size() + 1, cases.size(),
               printable(subject.id()));
    try {
      Result result =
          subject.job ? jobs.measure(subject, benchmark.rounds) : measure(subject, peer, benchmark.rounds);
      if (interrupted()) break;
      const std::string figure =
          result.paced ? fmt::format("{:.1f} us", result.latency.p50_us)
                       : fmt::format("{:.2f} Gbit/s", result.gbit_s(result.frames_per_s.median));
      fmt::print(stderr, "{}\n", result.error.empty() ? figure : "failed");
      benchmark.results.push_back(std::move(result));
    } catch (const std::exception& error) {
      if (interrupted()) break;
      fmt::print(stderr, "failed\n");
      benchmark.results.push_back(
          {.group = subject.group, .name = subject.name, .paced = subject.paced, .error = error.what()});
      return;
    }
  }
}

int serve_peer(const PeerArguments& arguments, bool announce) {
  const Address address = Address::parse(arguments.listen);
  const trials::Access access(arguments.token_file, arguments.allow);
  access.check_listening_at(address);
  if (announce) {
    fmt::print(stderr, "Waiting for a peer. On it, run the same command with --connect {}{}\n",
               printable(arguments.listen), arguments.token_file.empty() ? "" : " --token-file FILE");
  }
  try {
    trials::serve_trials(address, access, trials::Channel::accept(address, access));
  } catch (const RunError&) {
    if (!interrupted()) throw;
  }
  return kExitDone;
}

}  // namespace

int bench_command(const BenchArguments& arguments) {
  if (!arguments.peer.listen.empty()) return serve_peer(arguments.peer, !arguments.quiet);
  for (const std::string& path : {arguments.report, arguments.html}) {
    if (!path.empty()) check_writable(path);
  }
  if (!arguments.html.empty() && arguments.html == arguments.report)
    throw InputError("--report and --html need two paths");
  std::vector<Folder> folders;
  std::ranges::transform(arguments.folders, std::back_inserter(folders), describe_folder);
  if (arguments.writers > 0 && arguments.writers < folders.size())
    throw InputError("each --folder needs a writer; raise --writers, or leave it out");
  trials::Peer peer(arguments.peer.connect, {arguments.peer.token_file, {}});
  const Rig rig = rig_of(peer, arguments);
  std::optional<OwnConfig> own;
  std::vector<Case> cases;
  if (!arguments.config.path.empty()) {
    cases.push_back(own.emplace(arguments.config.path, arguments.config.overrides, rig, peer).as_case());
    for (const std::string& path : {arguments.report, arguments.html})
      check_not_in_use(*cases.front().config, path);
  }
  if (!own || !arguments.only.empty() || !folders.empty())
    std::ranges::move(chosen_cases(rig, arguments), std::back_inserter(cases));

  Benchmark benchmark{peer.our_hardware(), peer.hardware(),  peer.is_local(),
                      arguments.seconds,   arguments.rounds, {},
                      arguments.min_gbit_s};
  if (std::ranges::any_of(cases, [](const Case& one) { return one.job && one.job->has_files(); }))
    benchmark.folders = folders.empty() ? std::vector{default_folder()} : folders;
  measure_all(cases, peer, benchmark);
  for (std::size_t i = benchmark.results.size(); i < cases.size(); ++i)
    benchmark.not_run.push_back(cases[i].id());
  fmt::print("\n{}", as_text(benchmark));
  if (!arguments.report.empty()) write_text_file(arguments.report, as_json(benchmark));
  if (!arguments.html.empty()) write_text_file(arguments.html, as_html(benchmark));
  const auto failure = benchmark.failure();
  return failure ? log_failure({*failure}) : kExitDone;
}

}  // namespace framewire
