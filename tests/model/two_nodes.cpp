#include "tests/model/two_nodes.h"

#include <fmt/core.h>

#include <thread>

#include "apps/sample_jobs/imaging_job.h"
#include "config/loader/load_config.h"
#include "pipeline/engine/run_stream.h"
#include "stages/builtin_steps.h"
#include "tests/model/chunks_step.h"
#include "tests/model/compare_step.h"

namespace framewire::model {
namespace {

const char* device_of(const End& end) { return end.gpu != nullptr ? "cuda" : "cpu"; }

std::string ring_keys(const End& end, const char* usual_slots) {
  return fmt::format("memory: {}, slots: {}", end.gpu != nullptr ? "gpu" : "host",
                     end.slots.empty() ? usual_slots : end.slots);
}

std::string link_keys(const Transfer& transfer, const End& end) {
  return fmt::format("gpudirect: {}, timeout: {}, connect_timeout: 30, reconnect: {}, checksum: {}{}",
                     end.gpudirect, transfer.timeout, transfer.reconnect, transfer.checksums, end.keys);
}

std::string addresses_of(const Transfer& transfer) {
  if (transfer.second_address.empty()) return fmt::format("'{}'", transfer.address);
  return fmt::format("['{}', '{}']", transfer.address, transfer.second_address);
}

std::string sender_config(const Transfer& transfer) {
  const End& end = transfer.sender;
  const std::string keys =
      fmt::format(", frames: {}, rate: {}, {}", transfer.frames, transfer.pace, ring_keys(end, "5"));
  return fmt::format(
      "device: {}\npipeline:\n{}  - {{type: send, connect: {}, compression: {}, {}}}\n", device_of(end),
      transfer.compressed ? fmt::format("  - {{type: chunks{}}}\n", keys)
                          : generate_step(transfer.pattern(), keys),
      addresses_of(transfer), transfer.compressed ? "bslz4" : "none", link_keys(transfer, end));
}

std::string receiver_config(const Transfer& transfer) {
  const End& end = transfer.receiver;
  return fmt::format("device: {}\ndispatch: {}\npipeline:\n  - {{type: receive, listen: {}, {}, {}}}\n{}",
                     device_of(end), transfer.dispatch, addresses_of(transfer), ring_keys(end, "3"),
                     link_keys(transfer, end), transfer.steps);
}

EndResult run_end(const PipelineConfig& config, const End& end) {
  EndResult result;
  RunControl control;
  RunOptions options;
  options.device = end.gpu;
  options.on_drained = [&](const Plan& plan, const auto& /*rings*/, Device& /*device*/) {
    result.slots = plan.slots;
  };
  const Report report = run_stream(config, control, options);
  result.status = report.outcome.status;
  result.error = report.outcome.failure.message;
  result.completed = report.frames.completed();
  result.dispatch = report.dispatch;
  for (const StepReport& step : report.steps) {
    if (!step.link) continue;
    result.data_path = step.link->data_path;
    result.checksum_failures = step.link->checksum_failures;
    result.staged_bytes = step.link->staged_bytes;
    result.reconnects = step.link->reconnects;
    for (const StepReport::Peer& peer : step.link->peers) result.frames.push_back(peer.frames);
  }
  for (const Fallback& one : report.fallbacks) {
    result.fallbacks +=
        fmt::format("{} -> {}: {}. Remedy: {}\n", one.wanted, one.used, one.reason, one.remedy);
  }
  return result;
}

}  // namespace

TransferResult run_transfer(const Transfer& transfer) {
  Registry registry = builtin_steps();
  add_compare(registry, transfer.pattern(), transfer.slow_frame);
  add_chunks(registry, transfer.pattern());
  const PipelineConfig sending = parse_config(sender_config(transfer), "sender.yaml", registry);
  const PipelineConfig receiving = parse_config(receiver_config(transfer), transfer.file, registry);
  TransferResult result;
  std::jthread receiver([&] { result.receiver = run_end(receiving, transfer.receiver); });
  result.sender = run_end(sending, transfer.sender);
  receiver.join();
  return result;
}

}  // namespace framewire::model
