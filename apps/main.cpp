#include <CLI/CLI.hpp>

#include "apps/commands/commands.h"
#include "apps/support/outcome.h"
#include "apps/support/signals.h"
#include "apps/support/version.h"
#include "pipeline/core/log.h"
#include "pipeline/core/text.h"

namespace framewire {
namespace {

using Command = std::function<int()>;

constexpr double kLongestRunSeconds = 1e9;

/// Adds a subcommand that sets `chosen` to call `run` with its parsed arguments.
template <class Arguments, class Run>
std::pair<CLI::App*, Arguments*> add_command(CLI::App& app, const char* name, const char* summary,
                                             Command& chosen, Run run) {
  auto arguments = std::make_shared<Arguments>();
  CLI::App* command = app.add_subcommand(name, summary);
  command->callback([&chosen, arguments, run] { chosen = [arguments, run] { return run(*arguments); }; });
  return {command, arguments.get()};
}

void add_config_options(CLI::App& command, ConfigArguments& config) {
  command.add_option("CONFIG", config.path, "The YAML file")->required();
  command
      .add_option("--set", config.overrides,
                  "Sets a step's key, or as KEY=VALUE one at the top; no VALUE removes it")
      ->type_name("STEP.KEY=VALUE")
      ->allow_extra_args(false);
}

void add_report_option(CLI::App& command, std::string& path) {
  command.add_option("--report", path, "Writes the result there as JSON")->type_name("FILE");
}

void add_run(CLI::App& app, Command& chosen) {
  const auto [run, arguments] =
      add_command<RunArguments>(app, "run", "Runs one stream to its end", chosen, run_command);
  add_config_options(*run, arguments->config);
  add_report_option(*run, arguments->report);
  run->add_option("--seconds", arguments->seconds, "Ends the stream after this long")
      ->check(CLI::Range(1e-3, kLongestRunSeconds));
}

void add_check(CLI::App& app, Command& chosen) {
  const auto [check, arguments] = add_command<ConfigArguments>(
      app, "check", "Validates a config, and prints each step's shape, type, place and memory", chosen,
      check_command);
  add_config_options(*check, *arguments);
}

void add_steps(CLI::App& app, Command& chosen) {
  const auto [steps, arguments] =
      add_command<StepsArguments>(app, "steps", "Lists every step and key", chosen, steps_command);
  steps->add_option("TYPE", arguments->type, "Only this step");
  steps->add_flag("--markdown", arguments->markdown, "Prints tables in Markdown");
}

void add_demo(CLI::App& app, Command& chosen) {
  const auto [demo, arguments] = add_command<DemoArguments>(
      app, "demo", "Streams frames between two processes and checks the results", chosen, demo_command);
  demo->add_option("KIND", "Which demo")->check(CLI::IsMember({"imaging"}));
  demo->add_option("--address", arguments->address,
                   "The link, such as tcp://127.0.0.1:7471; shared memory by default");
  demo->add_option("--device", arguments->device, "auto, cpu, cuda or cuda:N");
  demo->add_option("--frames", arguments->frames, "How many")->check(CLI::Range(1, INT32_MAX));
  add_report_option(*demo, arguments->report);
}

int report_usage_error(const CLI::App& app, const CLI::ParseError& error) {
  if (error.get_exit_code() == 0) return app.exit(error);
  if (!app.get_subcommands().empty()) {
    log::error("{}; see 'framewire {} --help'", error.what(), app.get_subcommands().front()->get_name());
    return kExitBadInput;
  }
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  const std::vector<std::string> unknown = app.remaining();
  if (unknown.empty()) {
    log::error("{}; the commands are {}, and --help says more", error.what(), join(names, ", "));
  } else {
    log::error("unknown command '{}'; {}", unknown.front(), suggestion(unknown.front(), names));
  }
  return kExitBadInput;
}

int run_program(int argc, char** argv) {
  CLI::App app(
      "Streams sensor frames by RDMA into a remote GPU, processes them there, and accounts for every one.",
      "framewire");
  app.footer("Exit status: 0 done, 1 failed while running, 2 wrong config, input or usage.");
  app.set_version_flag("--version", "framewire " + version() + " (" + build_flavour() + ")");
  app.require_subcommand(1)->fallthrough();
  const std::map<std::string, log::Level> levels{{"debug", log::Level::debug},
                                                 {"info", log::Level::info},
                                                 {"warning", log::Level::warning},
                                                 {"error", log::Level::error}};
  std::string level = "info";
  app.add_option("--log-level", level, "The least that is logged to standard error")
      ->check(CLI::IsMember(levels));
  Command chosen;
  for (const auto add : {add_run, add_check, add_steps, add_demo}) add(app, chosen);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return report_usage_error(app, error);
  }
  log::set_level(levels.at(level));
  return chosen();
}

}  // namespace
}  // namespace framewire

int main(int argc, char** argv) {
  try {
    framewire::handle_signals();
    return framewire::run_program(argc, argv);
  } catch (const std::exception& error) {
    return framewire::log_failure(framewire::Failure::from(error));
  }
}
