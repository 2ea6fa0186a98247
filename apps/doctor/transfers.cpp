#include "apps/doctor/transfers.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <array>

#include "apps/process/signals.h"
#include "pipeline/base/core/text.h"

namespace framewire {
namespace {

/// CUDA and verbs pinning one buffer has hung transfers above 1 MiB while smaller ones worked.
constexpr std::array kTransferSizes{kMiB - 4 * kKiB, kMiB + 4 * kKiB, 32 * kMiB};
/// As many as both rings have slots, so that every frame is still there to be compared.
constexpr std::uint32_t kTransferFrames = 2;

const char* memory_name(bool on_gpu) { return on_gpu ? "gpu" : "host"; }

void try_size(trials::Peer& peer, trials::Transport transport, std::size_t bytes, TransferCheck& check) {
  const trials::End sender{.on_gpu = check.from_gpu,
                           .shape = trials::shape_of_bytes(bytes),
                           .frames = kTransferFrames,
                           .slots = kTransferFrames};
  trials::End receiver = sender;
  receiver.side = trials::Side::receiver;
  receiver.on_gpu = check.to_gpu;
  receiver.opens_gpu = check.from_gpu && transport == trials::Transport::shm;
  const auto results =
      check.inbound ? peer.run(transport, {receiver}, {sender}) : peer.run(transport, {sender}, {receiver});
  const trials::EndResult& sent = (check.inbound ? results.far : results.near).front();
  const trials::EndResult& received = (check.inbound ? results.near : results.far).front();
  if (!sent.error.empty() || !received.error.empty() || received.verified_frames != kTransferFrames) {
    check.grade = Grade::failure;
    check.detail =
        fmt::format("at {}, the sender: {}; the receiver: {}", human_bytes(bytes),
                    sent.error.empty() ? "no error" : sent.error,
                    received.error.empty() ? fmt::format("{} frames were right", received.verified_frames)
                                           : received.error);
    check.remedy =
        "follow the message, and the findings of both hosts; docs/troubleshooting.md lists each message";
    return;
  }
  check.frame_bytes.push_back(bytes);
  check.sender_path = sent.data_path;
  check.receiver_path = received.data_path;
  for (const auto* end : {&received, &sent}) {
    for (const Fallback& fallback : end->fallbacks) {
      check.grade = Grade::warning;
      check.detail = fmt::format("at {}, the {}'s {} was {}, not {}: {}", human_bytes(bytes),
                                 end == &sent ? "sender" : "receiver", fallback.what, fallback.used,
                                 fallback.wanted, fallback.reason);
      check.remedy = fallback.remedy;
    }
  }
}

void try_direction(trials::Peer& peer, trials::Transport transport, TransferCheck& check) {
  const trials::Hardware& source = check.inbound ? peer.hardware() : peer.our_hardware();
  const trials::Hardware& target = check.inbound ? peer.our_hardware() : peer.hardware();
  for (const auto& [needed, host] : {std::pair{check.from_gpu, &source}, {check.to_gpu, &target}}) {
    if (!needed || !host->gpu.empty()) continue;
    check.detail = fmt::format("{} has no GPU to try: {}",
                               peer.is_local() || host == &peer.our_hardware() ? "this host" : "the peer",
                               host->why_no_gpu);
    check.remedy = "none is needed unless its frames are to be in GPU memory";
    return;
  }
  check.grade = Grade::ok;
  for (const std::size_t bytes : kTransferSizes) {
    if (check.grade != Grade::failure) try_size(peer, transport, bytes, check);
  }
}

std::string cell_of(const TransferCheck& check) {
  if (check.grade == Grade::failure || check.grade == Grade::unknown) return name_of(check.grade);
  return printable(fmt::format("{} ({} > {})", name_of(check.grade), check.sender_path, check.receiver_path));
}

}  // namespace

void check_transfers(trials::Peer& peer, std::vector<TransferCheck>& checks) {
  for (const trials::Transport transport : peer.transports()) {
    for (const bool inbound : peer.is_local() ? std::vector{false} : std::vector{false, true}) {
      for (const auto& [from_gpu, to_gpu] :
           {std::pair{false, false}, {false, true}, {true, false}, {true, true}}) {
        TransferCheck check{name_of(transport), inbound, from_gpu, to_gpu};
        try_direction(peer, transport, check);
        if (interrupted()) throw RunError("it was interrupted before every transfer was tried");
        checks.push_back(std::move(check));
      }
    }
  }
}

std::string to_text(const std::vector<TransferCheck>& checks) {
  std::vector<std::vector<std::string>> table{{"", "", "to host", "to gpu"}};
  std::vector<Finding> details;
  for (const TransferCheck& check : checks) {
    const std::string way = check.transport + (check.inbound ? ", from the peer" : "");
    if (!check.to_gpu)
      table.push_back({check.from_gpu ? "" : way, fmt::format("from {}", memory_name(check.from_gpu))});
    table.back().push_back(cell_of(check));
    const bool said = std::ranges::find(details, check.detail, &Finding::detail) != details.end();
    if (check.grade == Grade::ok || (said && check.grade == Grade::unknown)) continue;
    const std::string subject =
        fmt::format("{}, {} to {}", way, memory_name(check.from_gpu), memory_name(check.to_gpu));
    details.push_back(
        {"transfer", check.grade == Grade::unknown ? "" : subject, check.grade, check.detail, check.remedy});
  }
  return fmt::format(
      "{}Transfers of {}, {} and {}, every byte compared (sender's > receiver's data path):\n\n{}",
      details.empty() ? "" : to_text(details) + "\n", human_bytes(kTransferSizes[0]),
      fmt::format("{} KiB", kTransferSizes[1] / kKiB), human_bytes(kTransferSizes[2]), align_columns(table));
}

nlohmann::ordered_json to_json(const TransferCheck& check) {
  return {{"transport", check.transport},
          {"sender", check.inbound ? "peer" : "here"},
          {"from", memory_name(check.from_gpu)},
          {"to", memory_name(check.to_gpu)},
          {"verdict", name_of(check.grade)},
          {"frame_bytes", check.frame_bytes},
          {"sender_path", check.sender_path},
          {"receiver_path", check.receiver_path},
          {"detail", check.detail},
          {"remedy", check.remedy}};
}

}  // namespace framewire
