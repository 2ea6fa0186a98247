#include "apps/command/manuals.h"

#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include "apps/process/version.h"
#include "pipeline/base/core/text.h"
#include "stages/builtin_steps.h"

namespace framewire {
namespace {

std::string roff(const std::string& text) {
  std::string escaped = "\\&";
  for (const char letter : text) {
    if (letter == '-' || letter == '\\') escaped += '\\';
    escaped += letter == '\\' ? 'e' : letter;
  }
  return escaped;
}

/// Such as "FILE" or "{text,json}", without CLI11's words for types and ranges.
std::string placeholder_of(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  if (const std::size_t choices = type.find('{'); choices != std::string::npos) return type.substr(choices);
  const bool is_number = type.starts_with("FLOAT") || type.starts_with("INT") || type.starts_with("UINT");
  return is_number ? "N" : type;
}

std::string manual_of_options(const CLI::App& command) {
  std::string text;
  for (const CLI::Option* option : command.get_options()) {
    if (option == command.get_help_ptr()) continue;
    const std::string placeholder = option->get_items_expected_max() > 0 ? placeholder_of(*option) : "";
    const bool shows_value = option->nonpositional() || placeholder.starts_with('{');
    text += fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}.\n", roff(option->get_name()),
                        roff(shows_value ? placeholder : ""), roff(option->get_description()));
  }
  return text;
}

std::string choices_of(const CLI::Option& option) {
  const std::string placeholder = placeholder_of(option);
  return placeholder.starts_with('{') ? join(split(placeholder.substr(1, placeholder.size() - 2), ','), " ")
                                      : "";
}

}  // namespace

std::string manual_page_of(const CLI::App& app) {
  std::string page = fmt::format(
      ".TH FRAMEWIRE 1 \"\" \"framewire {}\"\n.SH NAME\nframewire \\- stream sensor frames into a remote "
      "GPU\n"
      ".SH SYNOPSIS\n.B framewire\n.I COMMAND\n[\\fIOPTION\\fR]...\n.SH DESCRIPTION\n{}\n.SH OPTIONS\n{}"
      ".SH COMMANDS\n",
      version(), roff(app.get_description()), manual_of_options(app));
  for (const CLI::App* command : app.get_subcommands({})) {
    page += fmt::format(".SS {}\n{}.\n{}", command->get_name(), roff(command->get_description()),
                        manual_of_options(*command));
  }
  page += ".SH STEPS\nA config is a list of these. \\fBframewire steps\\fR gives their keys.\n";
  const Registry registry = builtin_steps();
  for (const auto& type : registry.types())
    page += fmt::format(".TP\n.B {}\n{}\n", type->name(), roff(type->summary()));
  return page + fmt::format(
                    ".SH EXIT STATUS\n{}\n.SH FILES\n.TP\n.I /usr/share/framewire\nThe full documentation, "
                    "configs and examples.\n",
                    roff(app.get_footer()));
}

std::string completion_script_of(const CLI::App& app) {
  std::vector<std::string> commands;
  std::string values;
  std::string flags;
  for (const CLI::App* command : app.get_subcommands({})) {
    const std::string& name = command->get_name();
    commands.push_back(name);
    std::vector<std::string> own_flags;
    std::string words = name == "steps" ? join(builtin_steps().names(), " ") : "";
    for (const CLI::App* owner : {command, &app}) {
      for (const CLI::Option* option : owner->get_options()) {
        if (!option->nonpositional()) words += choices_of(*option);
        if (!option->nonpositional() || option == app.get_help_ptr()) continue;
        own_flags.push_back(option->get_name());
        if (option->get_items_expected_max() > 0)
          values +=
              fmt::format("    {}:{}:*) words='{}' ;;\n", name, option->get_name(), choices_of(*option));
      }
    }
    flags += fmt::format("    {}:*:-*) words='{}' ;;\n    {}:*) words='{}' ;;\n", name, join(own_flags, " "),
                         name, words);
  }
  return fmt::format(
      R"(# Completes the framewire command. Where there are no words to offer, the shell offers files.
_framewire() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} command='' words='' index
  for ((index = COMP_CWORD - 1; index > 0; index--)); do
    case ${{COMP_WORDS[index]}} in {}) command=${{COMP_WORDS[index]}} ;; esac
  done
  case $command:${{COMP_WORDS[COMP_CWORD - 1]}}:$word in
{}{}    *) words='{} --help --version' ;;
  esac
  # shellcheck disable=SC2207
  COMPREPLY=($(compgen -W "$words" -- "$word"))
}}
complete -o default -F _framewire framewire
)",
      join(commands, "|"), values, flags, join(commands, " "));
}

}  // namespace framewire
