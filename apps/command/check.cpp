#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "apps/command/commands.h"
#include "apps/process/exit_status.h"
#include "config/loader/load_config.h"
#include "framewire/invalid_pixels.h"
#include "pipeline/base/core/log.h"
#include "pipeline/base/core/text.h"
#include "pipeline/engine/plan/conditions.h"
#include "pipeline/engine/plan/device_choice.h"
#include "pipeline/engine/plan/planner.h"
#include "stages/builtin_steps.h"

namespace framewire {
namespace {

using Table = std::vector<std::vector<std::string>>;

std::string origin_of(const PipelineConfig& config, std::size_t step) {
  if (step == 0) return "";
  std::vector<std::string> conditions;
  for (const auto& [key, value] : config.steps[step].when)
    conditions.push_back(printable(fmt::format("{}: {}", key, value)));
  const std::string& output = config.steps[step].from_output;
  return config.steps[config.steps[step].from].name + (output.empty() ? "" : "." + printable(output)) +
         (conditions.empty() ? "" : " when {" + join(conditions, ", ") + "}");
}

std::string place_of(const Plan& plan, std::size_t step) {
  for (const Plan::Operation& operation : plan.operations) {
    if (operation.is_implied() || std::ranges::find(operation.steps, step) == operation.steps.end()) continue;
    const std::string place = operation.on_gpu ? "gpu" : "cpu";
    return operation.steps.size() > 1 ? fmt::format("{} (one pass: {})", place, plan.label_of(operation))
                                      : place;
  }
  return side_of(plan.values[plan.steps[step].input].memory);
}

std::string invalid_pixels_of(const TextMap& attributes) {
  const InvalidRule rule = InvalidRule::find(attributes);
  if (!attributes.contains(kInvalidMaskAttribute)) return rule.text();
  return rule.empty() ? "a mask" : rule.text() + ", a mask";
}

std::pair<std::string, std::string> cells_for(const FrameFormat& format) {
  if (format.is_table()) return {fmt::format("up to {} rows", format.most_rows()), "table"};
  return {to_string(format.shape),
          std::string(name_of(format.dtype)) + (format.is_compressed() ? " bslz4" : "")};
}

/// What later steps can name.
void print_outputs_and_fields(const Plan& plan) {
  static constexpr std::size_t kMostNames = 12;
  const auto names_of = [](const auto& all) {
    std::vector<std::string> names;
    for (const auto& one : all | std::views::take(kMostNames))
      names.push_back(printable(one.name + (one.unit.empty() ? "" : " (" + one.unit + ")")));
    if (all.size() > kMostNames) names.push_back(fmt::format("and {} more", all.size() - kMostNames));
    return join(names, ", ");
  };
  Table table{{"from", "comes", "with"}};
  for (std::size_t index = 0; index < plan.steps.size(); ++index) {
    const StepConfig& step = plan.config->steps[index];
    const std::vector<Field> fields = plan.numbers.fields_at(plan.numbers.steps[index].output);
    if (!fields.empty() &&
        (index == 0 || fields != plan.numbers.fields_at(plan.numbers.steps[step.from].output)))
      table.push_back({step.name, "fields", names_of(fields)});
    for (const auto& [name, value] : plan.steps[index].outputs) {
      const FrameFormat& format = plan.values[value].format;
      table.push_back({step.name + "." + name, format.is_table() ? "a table" : "an array",
                       format.is_table() ? names_of(format.table) : to_string(format)});
    }
  }
  if (table.size() > 1) fmt::print("{}\n", align_columns(table));
}

void print_steps(const Plan& plan) {
  Table table{{"step", "type", "from", "shape", "dtype", "place"}};
  for (std::size_t index = 0; index < plan.steps.size(); ++index) {
    const StepConfig& step = plan.config->steps[index];
    const bool is_sink = step.type->role() == Role::sink;
    const auto [shape, dtype] =
        cells_for(plan.values[is_sink ? plan.steps[index].input : plan.steps[index].output].format);
    table.push_back(
        {step.name, step.type->name(), origin_of(*plan.config, index), shape, dtype, place_of(plan, index)});
  }
  fmt::print("{}\n", align_columns(table));
}

void print_invalid_pixels(const Plan& plan) {
  Table table{{"after", "invalid pixels"}};
  for (const StepConfig& step : plan.config->steps) {
    const std::string which = invalid_pixels_of(step.output_attributes);
    if (which != "none" && (table.size() == 1 || step.output_attributes != step.attributes))
      table.push_back({step.name, which});
  }
  if (table.size() > 1) fmt::print("{}\n", align_columns(table));
}

void print_memory(const Plan& plan) {
  Table table{{"memory", "kind", "count", "each", "total"}};
  std::size_t host = 0;
  std::size_t gpu = 0;
  for (const Allocation& allocation : allocations_of(plan)) {
    table.push_back(
        {allocation.label, name_of(allocation.memory), std::to_string(allocation.count),
         human_bytes(allocation.bytes_each),
         human_bytes(allocation.bytes()) + (allocation.fallback_only ? " (only as a fallback)" : "")});
    if (!allocation.fallback_only) (allocation.memory == Memory::gpu ? gpu : host) += allocation.bytes();
  }
  fmt::print("{}\n{} slots, {} lanes\nhost memory: {} ({} bytes)\nGPU memory: {} ({} bytes)\n",
             align_columns(table), plan.slots, plan.lanes, human_bytes(host), host, human_bytes(gpu), gpu);
}

void print_without_shapes(const PipelineConfig& config, bool use_gpu) {
  const char* device = use_gpu ? "gpu" : "cpu";
  const bool from_a_peer = config.source_type().supply(config.source()) == SourceType::Supply::from_a_peer;
  Table table{{"step", "type", "from", "shape", "place"}};
  for (std::size_t index = 0; index < config.steps.size(); ++index) {
    const StepConfig& step = config.steps[index];
    const bool transform = step.type->role() == Role::transform;
    table.push_back({step.name, step.type->name(), origin_of(config, index),
                     from_a_peer ? "set by the sender" : "set by the source", transform ? device : ""});
  }
  if (!from_a_peer) {
    fmt::print("{}\nShapes are checked once '{}' has opened its device.\n", align_columns(table),
               config.source().name);
    return;
  }
  fmt::print(
      "{0}\nShapes are checked at the sender's hello. To check them now, and see the memory, add\n"
      "  --set {1}.shape=4096x4096 --set {1}.dtype=u16\n",
      align_columns(table), config.source().name);
}

}  // namespace

int check_command(const ConfigArguments& arguments) {
  const Registry registry = builtin_steps();
  const PipelineConfig config = load_config(arguments.path, registry, arguments.overrides);
  const DeviceDecision decision = decide_device(config);
  // A config is often written on one host for another.
  if (decision.missing) log::warning("this would not run here: {}", *decision.missing);
  fmt::print("{} is valid\ndevice: {}{}\n\n", printable(arguments.path),
             decision.use_gpu ? fmt::format("cuda:{}", config.settings.device.index) : "cpu",
             decision.fallback ? fmt::format(" ({})", decision.fallback->reason) : "");

  const auto frames = frames_of_source(config);
  if (!frames) {
    print_without_shapes(config, decision.use_gpu);
    return kExitDone;
  }
  const PipelineConfig plannable = keep_steps(config, [&](const StepConfig& step) {
    const bool waits = reads_another_streams_file(config, step);
    if (waits)
      fmt::print("'{}' reads what another stream writes, so it and the steps after it are left out.\n\n",
                 step.name);
    return !waits;
  });
  const Plan plan = make_plan(plannable, *frames, decision.use_gpu, nullptr, {available_host_bytes()});
  print_steps(plan);
  print_outputs_and_fields(plan);
  print_invalid_pixels(plan);
  print_memory(plan);
  if (!decision.missing) check_fit(plan, available_host_bytes(), SIZE_MAX);
  return kExitDone;
}

}  // namespace framewire
