#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "apps/commands/commands.h"
#include "apps/support/files.h"
#include "apps/support/outcome.h"
#include "apps/support/signals.h"
#include "config/load_config.h"
#include "pipeline/engine/run_stream.h"
#include "pipeline/plan/planner.h"
#include "stages/builtin_steps.h"

namespace framewire {

int run_command(const RunArguments& arguments) {
  const Registry registry = builtin_steps();
  const PipelineConfig config = load_config(arguments.config.path, registry, arguments.config.overrides);
  if (!arguments.report.empty()) check_writable(arguments.report);
  check_not_in_use(config, arguments.report);

  RunControl control;
  const SignalScope signals(control);
  RunOptions options;
  if (arguments.seconds) options.duration = from_seconds(*arguments.seconds);
  const Report report = run_stream(config, control, options);
  const int status = log_outcome(report);
  if (!arguments.report.empty()) write_text_file(arguments.report, to_text(to_json(report)));
  return status;
}

}  // namespace framewire
