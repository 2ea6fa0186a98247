#include "config/load_config.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>

#include "config/overrides.h"
#include "config/settings.h"
#include "config/step_names.h"
#include "config/yaml_reader.h"
#include "pipeline/core/text.h"
#include "pipeline/plan/planner.h"

namespace framewire {
namespace {

/// Turns the list under `pipeline` into steps. A step with a mistake in it is left without a type.
class StepReader {
 public:
  StepReader(const Node& pipeline, const Registry& registry, Problems& problems)
      : pipeline_(pipeline), names_(step_names(pipeline)), registry_(registry), problems_(problems) {}

  StepConfig read(std::size_t index) {
    const Node& node = pipeline_.items[index];
    const std::size_t problems_before = problems_.count();
    StepConfig step;
    step.name = names_[index];
    step.type = type_of(node);
    check_name(index);
    step.from = origin_of(index);
    if (step.type == nullptr) return step;
    check_role(index, *step.type);
    step.options = Options::parse(node, step.type->keys(), step.name, problems_, {"type", "name", "from"});
    if (problems_.count() > problems_before) step.type = nullptr;
    return step;
  }

 private:
  const StepType* type_of(const Node& node) {
    const Node* type = node.find("type");
    if (type == nullptr) {
      problems_.add(node.location, "a step is a map with a 'type', such as {type: bin, factor: 2}");
      return nullptr;
    }
    const StepType* found = registry_.find(lowercase(type->text));
    if (found == nullptr) {
      problems_.add(type->location, fmt::format("unknown step type '{}'; {}", type->text,
                                                suggestion(type->text, registry_.names())));
    }
    return found;
  }

  void check_name(std::size_t index) {
    const Node* name = pipeline_.items[index].find("name");
    if (name == nullptr) return;
    if (name->text.empty() || name->text.find_first_of(".=") != std::string::npos ||
        printable(name->text) != name->text) {
      problems_.add(name->location,
                    "a step's name is plain text without '.' or '=', which --set needs for itself");
    } else if (position_of(name->text) < index) {
      problems_.add(name->location, fmt::format("an earlier step is named '{}' too; rename one", name->text));
    }
  }

  std::size_t origin_of(std::size_t index) {
    const std::size_t previous = index == 0 ? 0 : index - 1;
    const Node* from = pipeline_.items[index].find("from");
    if (from == nullptr) return previous;
    const std::size_t origin = position_of(from->text);
    if (origin < index) return origin;
    const std::vector<std::string> earlier(names_.begin(),
                                           names_.begin() + static_cast<std::ptrdiff_t>(index));
    problems_.add(from->location,
                  index == 0 ? fmt::format("{}: the first step takes no 'from'; remove it", names_[index])
                             : fmt::format("{}: 'from': no earlier step is named '{}'; {}", names_[index],
                                           from->text, suggestion(from->text, earlier)));
    return previous;
  }

  void check_role(std::size_t index, const StepType& type) {
    if ((type.role() == Role::source) == (index == 0)) return;
    std::vector<std::string> sources;
    for (const auto& other : registry_.types()) {
      if (other->role() == Role::source) sources.push_back(other->name());
    }
    problems_.add(
        pipeline_.items[index].location,
        index == 0
            ? fmt::format("{}: has no frames to work on; begin the pipeline with a source ({})",
                          names_[index], join(sources, ", "))
            : fmt::format(
                  "{}: a pipeline has one source, as its first step; give this one a config of its own",
                  names_[index]));
  }

  std::size_t position_of(const std::string& name) const {
    return static_cast<std::size_t>(std::ranges::find(names_, name) - names_.begin());
  }

  const Node& pipeline_;
  std::vector<std::string> names_;
  const Registry& registry_;
  Problems& problems_;
};

std::vector<StepConfig> read_steps(const Node& root, const Registry& registry, Problems& problems) {
  const Node* pipeline = root.find("pipeline");
  if (pipeline == nullptr || pipeline->kind != Node::Kind::list || pipeline->items.empty()) {
    problems.add(pipeline != nullptr ? pipeline->location : root.location,
                 "a config needs 'pipeline:' with a list of steps, each beginning with '- type:'");
    problems.raise();
  }
  if (pipeline->items.size() > kMaxSteps) {
    problems.add(pipeline->location, fmt::format("the pipeline has {} steps, and the limit is {}",
                                                 pipeline->items.size(), kMaxSteps));
    problems.raise();
  }
  StepReader reader(*pipeline, registry, problems);
  std::vector<StepConfig> steps;
  steps.reserve(pipeline->items.size());
  for (std::size_t index = 0; index < pipeline->items.size(); ++index) steps.push_back(reader.read(index));
  return steps;
}

std::string read_config_file(const std::filesystem::path& file) {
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

}  // namespace

PipelineConfig load_config(const std::filesystem::path& file, const Registry& registry,
                           const std::vector<std::string>& overrides) {
  return parse_config(read_config_file(file), file, registry, overrides);
}

Node load_config_tree(const std::filesystem::path& file, const std::vector<std::string>& overrides) {
  Problems left_for_loading;
  return tree_of(read_config_file(file), file, overrides, left_for_loading);
}

PipelineConfig parse_config(const std::string& text, const std::filesystem::path& file,
                            const Registry& registry, const std::vector<std::string>& overrides) {
  Problems problems;
  const Node root = tree_of(text, file, overrides, problems);
  PipelineConfig config;
  config.registry = &registry;
  config.file = file;
  config.settings = read_settings(root, problems);
  config.steps = read_steps(root, registry, problems);
  check_pipeline(config, problems);
  problems.throw_if_any();
  return config;
}

}  // namespace framewire
