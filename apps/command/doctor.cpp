#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "apps/command/commands.h"
#include "apps/doctor/inspect.h"
#include "apps/doctor/transfers.h"
#include "apps/judge/serve.h"
#include "apps/process/exit_status.h"
#include "pipeline/base/core/text.h"

namespace framewire {
namespace {

void print_json(const std::vector<Finding>& findings, const std::vector<TransferCheck>& transfers,
                const std::optional<judge::Judgement>& sender, const std::optional<std::string>& error,
                bool healthy) {
  using Json = nlohmann::ordered_json;
  Json json{{"version", 1},
            {"status", healthy ? "ok" : "failed"},
            {"error", error ? Json(*error) : Json()},
            {"findings", Json::array()},
            {"transfers", Json::array()},
            {"sender", sender ? to_json(*sender) : Json()}};
  for (const Finding& finding : findings) json["findings"].push_back(to_json(finding));
  for (const TransferCheck& transfer : transfers) json["transfers"].push_back(to_json(transfer));
  fmt::print("{}", to_text(json));
}

std::optional<judge::Judgement> listen_as_doctor(const PeerArguments& arguments, const trials::Access& access,
                                                 bool judges_any) {
  const Address address = Address::parse(arguments.listen);
  fmt::print(
      stderr, "Waiting for a peer. On it, run the same command with --connect {}{}{}\n",
      printable(arguments.listen), arguments.token_file.empty() ? "" : " --token-file FILE",
      address.scheme == Scheme::shm ? "" : ", or start a sender of your own, whose frames are discarded");
  return judge::judge_or_serve_trials(address, access, judges_any);
}

}  // namespace

int doctor_command(const DoctorArguments& arguments) {
  const std::string& address = arguments.peer.listen.empty() ? arguments.peer.connect : arguments.peer.listen;
  // What is wrong with the command is said before the long list of findings.
  const trials::Access access(arguments.peer.token_file, arguments.peer.allow);
  if (!address.empty()) Address::parse(address);
  if (!arguments.peer.listen.empty()) access.check_listening_at(Address::parse(address));
  const std::vector<Finding> findings = inspect_host(SystemFiles(), gather_host_facts());
  if (!arguments.json) fmt::print("{}\n", to_text(findings));
  static_cast<void>(std::fflush(stdout));

  std::vector<TransferCheck> transfers;
  std::optional<judge::Judgement> sender;
  std::optional<std::string> error;
  try {
    if (arguments.peer.listen.empty()) {
      trials::Peer peer(arguments.peer.connect, access);
      check_transfers(peer, transfers);
    } else {
      sender = listen_as_doctor(arguments.peer, access, arguments.judge);
      if (sender) error = sender->error;
    }
  } catch (const RunError& failure) {
    error = failure.what();
  }

  const auto failed = [](const auto& line) { return line.grade == Grade::failure; };
  // A sender can be judged over TCP on a host that is unfit for RDMA.
  const bool healthy =
      !error && (sender ? sender->count(Grade::failure) == 0
                        : std::ranges::none_of(findings, failed) && std::ranges::none_of(transfers, failed));
  if (arguments.json) {
    print_json(findings, transfers, sender, error, healthy);
  } else if (sender) {
    fmt::print("{}", to_text(*sender));
  } else if (!transfers.empty()) {
    fmt::print("{}", to_text(transfers));
  }
  if (error) log_failure({*error});
  return healthy ? kExitDone : kExitFailed;
}

}  // namespace framewire
