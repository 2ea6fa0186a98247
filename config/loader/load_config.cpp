#include "config/loader/load_config.h"

#include <fmt/core.h>

#include <fstream>

#include "config/loader/overrides.h"
#include "config/loader/plugins.h"
#include "config/loader/settings.h"
#include "config/loader/step_reader.h"
#include "config/loader/unicode.h"
#include "config/loader/yaml_reader.h"
#include "config/loader/yaml_writer.h"
#include "pipeline/base/core/text.h"
#include "pipeline/base/core/windows_path.h"
#include "pipeline/engine/plan/chain.h"
#include "pipeline/engine/plan/planner.h"

namespace framewire {
namespace {

void add_plugins(PipelineConfig& config, Problems& problems) {
  if (config.settings.plugins.empty()) return;
  const auto extended = std::make_shared<Registry>(*config.registry);
  const std::size_t problems_before = problems.count();
  for (const std::filesystem::path& plugin : config.settings.plugins) {
    try {
      load_plugin(plugin, *extended);
    } catch (const InputError& error) {
      problems.add(config.settings.plugins_location, error.what());
    }
  }
  // Else each of its steps would be called unknown.
  if (problems.count() > problems_before) problems.raise();
  config.own_registry = extended;
  config.registry = extended.get();
}

std::string read_config_file(const std::filesystem::path& file) {
  check_input_path(file.native());
  std::ifstream stream(file, std::ios::binary);
  std::string text(kMaxConfigBytes + 1, '\0');
  stream.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!stream.is_open() || stream.bad()) {
    throw InputError(
        fmt::format("cannot read the config '{}': {}; check the path", file.string(), errno_text(errno)));
  }
  text.resize(static_cast<std::size_t>(stream.gcount()));
  return text;
}

Node tree_of(const std::string& text, const std::filesystem::path& file,
             const std::vector<std::string>& overrides, Problems& problems) {
  if (text.size() > kMaxConfigBytes) {
    throw InputError(fmt::format("'{}' is over the limit of {} for a config; is it the right file?",
                                 file.string(), human_bytes(kMaxConfigBytes)));
  }
  Node root = read_yaml(text, {file.string(), 0, 0, file.parent_path()}, true, problems);
  if (root.kind == Node::Kind::map) apply_overrides(root, overrides, problems);
  return root;
}

/// A false space causes errors that make no sense on the screen, often on another line. In a label it is
/// text.
template <class Read>
auto naming_false_spaces(const std::string& text, const std::filesystem::path& file, Read read) {
  try {
    return read();
  } catch (const ConfigError& error) {
    const auto space = first_false_space(decode_yaml(text).utf8);
    if (!space) throw;
    std::vector<std::string> lines = error.lines;
    lines.push_back(
        fmt::format("{}:{}: this line holds {}, which YAML takes for a letter; unless it is meant, "
                    "replace each in the file with a plain space",
                    file.string(), space->line, space->name));
    throw ConfigError(std::move(lines));
  }
}

}  // namespace

PipelineConfig load_config(const std::filesystem::path& file, const Registry& registry,
                           const std::vector<std::string>& overrides) {
  return parse_config(read_config_file(file), file, registry, overrides);
}

Node load_config_tree(const std::filesystem::path& file, const std::vector<std::string>& overrides) {
  const std::string text = read_config_file(file);
  Problems left_for_loading;
  return naming_false_spaces(text, file, [&] { return tree_of(text, file, overrides, left_for_loading); });
}

PipelineConfig parse_config(const std::string& text, const std::filesystem::path& file,
                            const Registry& registry, const std::vector<std::string>& overrides) {
  return naming_false_spaces(text, file, [&] {
    Problems problems;
    const Node root = tree_of(text, file, overrides, problems);
    PipelineConfig config;
    config.registry = &registry;
    config.file = file;
    config.settings = read_settings(root, problems);
    add_plugins(config, problems);
    config.steps = read_steps(root, *config.registry, problems);
    note_later_uses(config);
    check_pipeline(config, problems);
    problems.throw_if_any();
    config.text = write_yaml(root);
    return config;
  });
}

}  // namespace framewire
