#include <CLI/CLI.hpp>
#include <sys/resource.h>

#include <variant>

#include "apps/command/commands.h"
#include "apps/command/manuals.h"
#include "apps/process/exit_status.h"
#include "apps/process/signals.h"
#include "apps/process/version.h"
#include "pipeline/base/core/log.h"
#include "pipeline/base/core/text.h"
#include "pipeline/base/core/windows_path.h"

namespace framewire {
namespace {

using Command = std::function<int()>;

constexpr double kLongestRunSeconds = 1e9;

/// CLI::Range lets NaN through.
CLI::Validator number_within(double lowest, double highest) {
  return CLI::Range(lowest, highest) &
         CLI::Validator(
             [](const std::string& text) { return parse_number(text) ? "" : "it is not a number"; }, "");
}

enum class FileRole : bool { input, output };

/// Makes `option` one that names a file.
CLI::Option* as_file(FileRole role, CLI::Option* option) {
  return option->type_name("FILE")->check([role](const std::string& path) -> std::string {
    try {
      role == FileRole::output ? check_output_path(path) : check_input_path(path);
      return "";
    } catch (const WindowsPath& error) {
      return error.what();
    }
  });
}

/// Adds a subcommand that sets `chosen` to call `run` with its parsed arguments.
template <class Arguments, class Run>
std::pair<CLI::App*, Arguments*> add_command(CLI::App& app, const char* name, const char* summary,
                                             Command& chosen, Run run) {
  auto arguments = std::make_shared<Arguments>();
  CLI::App* command = app.add_subcommand(name, summary);
  command->callback([&chosen, arguments, run] { chosen = [arguments, run] { return run(*arguments); }; });
  return {command, arguments.get()};
}

void add_set_option(CLI::App& command, ConfigArguments& config) {
  command
      .add_option("--set", config.overrides,
                  "Sets a step's key, or as KEY=VALUE one at the top; no VALUE removes it")
      ->type_name("STEP.KEY=VALUE")
      ->allow_extra_args(false);
}

void add_config_options(CLI::App& command, ConfigArguments& config) {
  command.add_option("CONFIG", config.path, "The YAML file")->required();
  add_set_option(command, config);
}

/// Returns --listen.
CLI::Option* add_peer_options(CLI::App& command, PeerArguments& peer) {
  auto* connect = command.add_option("--connect", peer.connect,
                                     "Uses the peer that listens there, not a second process here");
  auto* listen =
      command.add_option("--listen", peer.listen, "Serves one peer, on the two ports after this one");
  connect->type_name("ADDRESS");
  as_file(FileRole::input, command.add_option("--token-file", peer.token_file,
                                              "A secret that the peer must prove to have too"));
  command
      .add_option("--allow", peer.allow,
                  "Who may connect; beyond loopback, --listen needs this or --token-file")
      ->type_name("RANGE")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->needs(listen);
  return listen->type_name("ADDRESS")->excludes(connect);
}

void add_http_options(CLI::App& command, HttpArguments& http, const char* help) {
  auto* address = command.add_option("--http", http.address, help)->type_name("HOST:PORT");
  as_file(FileRole::input, command.add_option("--http-token-file", http.token_file,
                                              "A bearer token that --http asks for; needed beyond loopback"))
      ->needs(address);
}

void add_report_option(CLI::App& command, std::string& path) {
  as_file(FileRole::output, command.add_option("--report", path, "Writes the result there as JSON"));
}

void add_stream_options(const std::pair<CLI::App*, RunArguments*>& added) {
  const auto [command, arguments] = added;
  add_config_options(*command, arguments->config);
  as_file(FileRole::output,
          command->add_option(
              "--report", arguments->report,
              "Writes each stream's result there as JSON; may hold {stream}, {time}, {meta.KEY}"));
  command->add_option("--seconds", arguments->seconds, "Ends a stream this long after it has begun")
      ->check(number_within(1e-3, kLongestRunSeconds));
  add_http_options(*command, arguments->http,
                   "Serves the live page, /metrics, /healthz, /readyz and /status there");
}

void add_run(CLI::App& app, Command& chosen) {
  add_stream_options(
      add_command<RunArguments>(app, "run", "Runs one stream to its end", chosen, run_command));
  add_stream_options(add_command<RunArguments>(app, "serve", "Runs stream after stream, until it is stopped",
                                               chosen, serve_command));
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
  as_file(FileRole::input, steps->add_option("--plugin", arguments->plugins, "Lists this plugin's steps too"))
      ->allow_extra_args(false);
}

void add_demo(CLI::App& app, Command& chosen) {
  const auto [demo, arguments] = add_command<DemoArguments>(
      app, "demo", "Streams simulated frames through a pipeline and checks the results", chosen,
      demo_command);
  demo->add_option("KIND", arguments->kind, "Which demo")
      ->check(CLI::IsMember({"imaging", "radar", "diffraction"}));
  demo->add_option(
      "--address", arguments->address,
      "The link, such as tcp://127.0.0.1:7471; by default shared memory, or for diffraction a free port");
  demo->add_option("--device", arguments->device, "auto, cpu, cuda or cuda:N");
  demo->add_option("--frames", arguments->frames, "How many")->check(CLI::Range(1, INT32_MAX));
  demo->add_option("--rate", arguments->rate, "Frames a second; by default all it can, or 20 with --http")
      ->check(number_within(0.01, 1e6));
  add_http_options(*demo, arguments->http, "Serves the live page there; with no --frames, runs until Ctrl-C");
  add_report_option(*demo, arguments->report);
}

/// Makes `option` one that only that `kind` of detector takes.
CLI::Option* only_for(const std::string& kind, const CLI::Option* chosen, CLI::Option* option) {
  return option->description("For " + kind + ": " + option->get_description())
      ->check([=](const std::string& /*value*/) {
        return chosen->empty() || chosen->results().front() == kind ? ""
                                                                    : "only 'simulate " + kind + "' takes it";
      });
}

void add_dectris_options(CLI::App& command, SimulateArguments& arguments) {
  const auto add = [&](const char* name, auto& value, const char* help) {
    return only_for("dectris", command.get_option("KIND"), command.add_option(name, value, help));
  };
  add("--listen", arguments.listen, "where it waits (tcp://127.0.0.1:31001, or port 9999 for stream1)")
      ->type_name("ADDRESS");
  add("--protocol", arguments.protocol, "what it speaks (stream2)")
      ->check(CLI::IsMember({"stream2", "stream1"}));
  add("--shape", arguments.shape, "an image's size (1062x1028)")->type_name("ROWSxCOLUMNS");
  add("--dtype", arguments.dtype, "a pixel's type (u16)")->check(CLI::IsMember({"u8", "u16", "u32"}));
  add("--thresholds", arguments.thresholds, "how many an image has (1)")->check(CLI::Range(1, 4));
  add("--increment", arguments.increment_deg, "the degrees that omega turns in an image (0.1)")
      ->check(number_within(-360, 360));
  add("--series", arguments.series, "how many it sends, one after the other (1)")
      ->check(CLI::Range(1, INT32_MAX));
}

void add_jungfrau_options(CLI::App& command, SimulateArguments& arguments) {
  const auto add = [&](const char* name, auto& value, const char* help) {
    return only_for("jungfrau", command.get_option("KIND"), command.add_option(name, value, help));
  };
  add("--to", arguments.to, "the first of its ports, which follow each other (udp://127.0.0.1:50001)")
      ->type_name("ADDRESS");
  add("--modules", arguments.modules, "how many it has (1)")->check(CLI::Range(1, 32));
  add("--ports", arguments.ports, "how many each module sends to (1)")->check(CLI::Range(1, 2));
  add("--dark", arguments.dark, "sends dark frames, all in that gain")
      ->check(CLI::IsMember({"g0", "g1", "g2"}));
  add("--first-frame", arguments.first_frame, "the first frame's number (1)")
      ->check(CLI::Range(std::int64_t{0}, std::int64_t{1} << 62));
  as_file(FileRole::output, add("--calibration", arguments.calibration,
                                "writes its pedestals, gains and geometry in that folder"))
      ->type_name("DIR");
}

void add_simulate(CLI::App& app, Command& chosen) {
  const auto [simulate, arguments] = add_command<SimulateArguments>(
      app, "simulate", "Plays an X-ray detector, in its own protocol", chosen, simulate_command);
  simulate->add_option("KIND", arguments->kind, "Which detector")
      ->required()
      ->check(CLI::IsMember({"dectris", "jungfrau"}));
  simulate->add_option("--frames", arguments->frames, "How many, in each series (100)")
      ->check(CLI::Range(0, INT32_MAX));
  simulate->add_option("--rate", arguments->rate, "Frames a second (20)")->check(number_within(0.1, 1e6));
  simulate->add_option("--mean", arguments->mean, "The background's photons in a pixel (3)")
      ->check(number_within(1e-6, 1e4));
  simulate->add_option("--spots", arguments->spots, "How many Bragg spots a hit has (100)")
      ->check(CLI::Range(0, 1'000'000));
  simulate->add_option("--hit-every", arguments->hit_every, "One frame in so many is a hit (10)")
      ->check(CLI::Range(1, 100));
  simulate->add_option("--seed", arguments->seed, "The same seed gives the same frames (0)")
      ->check(CLI::Range(0, INT32_MAX));
  add_dectris_options(*simulate, *arguments);
  add_jungfrau_options(*simulate, *arguments);
}

void add_bench(CLI::App& app, Command& chosen) {
  const auto [bench, arguments] = add_command<BenchArguments>(
      app, "bench", "Measures throughput and latency beside this rig's own ceilings", chosen, bench_command);
  CLI::Option* listen = add_peer_options(*bench, arguments->peer);
  bench->add_option("--config", arguments->config.path, "Measures this config in place of the standard cases")
      ->type_name("FILE");
  add_set_option(*bench, arguments->config);
  bench->get_option("--set")->needs("--config");
  bench->add_option("--only", arguments->only,
                    "Runs the cases whose names begin so, such as size or 'direction/tcp'");
  bench->add_option("--transport", arguments->transport, "On one host, uses this alone")
      ->check(CLI::IsMember({"shm", "tcp", "rdma"}));
  bench
      ->add_option("--folder", arguments->folders,
                   "Runs the jobs with their files there; give it again for each disk")
      ->type_name("DIR")
      ->allow_extra_args(false);
  bench->add_option("--shape", arguments->shape, "Of the jobs' frames (4096x4096)")
      ->type_name("ROWSxCOLUMNS");
  bench
      ->add_option("--writers", arguments->writers,
                   "For the jobs that have several; by default it suits the cores")
      ->check(CLI::Range(1, 64));
  bench->add_option("--seconds", arguments->seconds, "For each case, and for its ceiling (1)")
      ->check(number_within(0.01, 3600));
  bench->add_option("--rounds", arguments->rounds, "Runs each case and its ceiling in turn so many times (1)")
      ->check(CLI::Range(1, 1000));
  bench->add_option("--min-gbit-s", arguments->min_gbit_s, "Exits with 1 if the first case is slower")
      ->check(number_within(0, 1e12));
  add_report_option(*bench, arguments->report);
  as_file(FileRole::output,
          bench->add_option("--html", arguments->html, "Writes the result there as a page with plots"));
  bench->add_flag("--quiet", arguments->quiet, "With --listen, prints nothing")->needs(listen);
  for (const char* option : {"--config", "--only", "--transport", "--folder", "--shape", "--writers",
                             "--min-gbit-s", "--report", "--html"})
    listen->excludes(option);
}

void add_doctor(CLI::App& app, Command& chosen) {
  const auto [doctor, arguments] = add_command<DoctorArguments>(
      app, "doctor", "Says what works on this host, or between two, and what to change", chosen,
      doctor_command);
  auto* listen = add_peer_options(*doctor, arguments->peer);
  listen->description("Judges one sender of your own, or serves one peer on the two ports after this one");
  doctor
      ->add_flag("--judge", arguments->judge,
                 "Also judges a sender that asks for resuming or accounts, and discards its frames")
      ->needs(listen);
  doctor->add_flag("--json", arguments->json, "Prints JSON, for scripts");
}

void add_manuals(CLI::App& app, Command& chosen) {
  const auto add = [&](const char* name, const char* summary, std::string (*describe)(const CLI::App&)) {
    add_command<std::monostate>(app, name, summary, chosen, [&app, describe](std::monostate) {
      fmt::print("{}", describe(app));
      return kExitDone;
    });
  };
  add("man", "Prints the manual page, for man -l -", manual_page_of);
  add("completion", "Prints the completion script, for bash to source", completion_script_of);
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

/// Many senders with many TCP connections each pass the usual soft limit of 1024.
void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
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
  std::string level;
  app.add_option("--log-level", level, "The least that is logged to standard error")
      ->check(CLI::IsMember(levels));
  std::string format = "text";
  app.add_option("--log-format", format, "Lines of text, or a JSON object a line")
      ->check(CLI::IsMember({"text", "json"}));
  Command chosen;
  for (const auto add :
       {add_run, add_check, add_steps, add_demo, add_simulate, add_bench, add_doctor, add_manuals})
    add(app, chosen);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return report_usage_error(app, error);
  }
  // These two run many streams, and gather what those would log into their own output.
  if (level.empty()) level = app.got_subcommand("bench") || app.got_subcommand("doctor") ? "error" : "info";
  log::set_level(levels.at(level));
  log::set_format(format == "json" ? log::Format::json : log::Format::text);
  raise_descriptor_limit();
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
