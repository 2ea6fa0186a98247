#include <fmt/core.h>

#include <array>

#include "apps/command/commands.h"
#include "apps/process/exit_status.h"
#include "config/loader/plugins.h"
#include "config/loader/settings.h"
#include "pipeline/base/core/text.h"
#include "stages/builtin_steps.h"

namespace framewire {
namespace {

std::string heading_of(const StepType& type) {
  constexpr std::array kRoles{"source", "transform", "sink"};
  return fmt::format("{} ({})", type.name(), kRoles.at(static_cast<std::size_t>(type.role())));
}

std::string help_of(const Key& key) { return key.help + (key.live ? " It is live." : ""); }

void print_text(const std::string& heading, const std::string& summary, const std::vector<Key>& keys) {
  fmt::print("{}\n  {}\n\n", heading, summary);
  for (const Key& key : keys) {
    std::string note = key.required ? " (required)" : "";
    if (!key.default_text.empty()) note = fmt::format(" (default {})", key.default_text);
    fmt::print("  {}: {}{}\n      {}\n", key.name, key.kind.description, note, help_of(key));
  }
  fmt::print("\n");
}

void print_markdown(const std::string& heading, const std::string& summary, const std::vector<Key>& keys) {
  fmt::print("\n## {}\n\n{}\n\n| key | takes | default | meaning |\n| --- | --- | --- | --- |\n", heading,
             summary);
  for (const Key& key : keys) {
    const std::string fallback = key.default_text.empty() ? "" : fmt::format("`{}`", key.default_text);
    fmt::print("| `{}` | {} | {} | {} |\n", key.name, key.kind.description,
               key.required ? "required" : fallback, help_of(key));
  }
}

}  // namespace

int steps_command(const StepsArguments& arguments) {
  const auto& [type, markdown, plugins] = arguments;
  Registry registry = builtin_steps();
  for (const std::string& plugin : plugins) load_plugin(plugin, registry);
  const auto print = markdown ? print_markdown : print_text;
  if (!type.empty()) {
    const StepType* found = registry.find(lowercase(type));
    if (found == nullptr)
      throw InputError(fmt::format("unknown step type '{}'; {}", type, suggestion(type, registry.names())));
    print(heading_of(*found), found->summary(), registry.keys_of(*found));
    return kExitDone;
  }
  if (markdown) fmt::print("# Keys and steps\n\nThis page is the output of `framewire steps --markdown`.\n");
  print("The top of a config",
        "Besides `pipeline`, the list of steps. Every step also takes `type`, `name`, `from` and `when`.",
        settings_keys());
  for (const auto& each : registry.types())
    print(heading_of(*each), each->summary(), registry.keys_of(*each));
  return kExitDone;
}

}  // namespace framewire
