#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "apps/command/commands.h"
#include "apps/doctor/inspect.h"
#include "apps/doctor/transfers.h"
#include "apps/process/exit_status.h"

namespace framewire {
namespace {

void print_json(const std::vector<Finding>& findings, const std::vector<TransferCheck>& transfers,
                const std::optional<std::string>& error, bool healthy) {
  using Json = nlohmann::ordered_json;
  Json json{{"version", 1},
            {"status", healthy ? "ok" : "failed"},
            {"error", error ? Json(*error) : Json()},
            {"findings", Json::array()},
            {"transfers", Json::array()}};
  for (const Finding& finding : findings) json["findings"].push_back(to_json(finding));
  for (const TransferCheck& transfer : transfers) json["transfers"].push_back(to_json(transfer));
  fmt::print("{}", to_text(json));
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
  std::optional<std::string> error;
  try {
    if (arguments.peer.listen.empty()) {
      trials::Peer peer(arguments.peer.connect, access);
      check_transfers(peer, transfers);
    } else {
      serve_peer(arguments.peer, true);
    }
  } catch (const RunError& failure) {
    error = failure.what();
  }

  const auto failed = [](const auto& line) { return line.grade == Grade::failure; };
  const bool healthy =
      !error && std::ranges::none_of(findings, failed) && std::ranges::none_of(transfers, failed);
  if (arguments.json) {
    print_json(findings, transfers, error, healthy);
  } else if (!transfers.empty()) {
    fmt::print("{}", to_text(transfers));
  }
  if (error) log_failure({*error});
  return healthy ? kExitDone : kExitFailed;
}

}  // namespace framewire
