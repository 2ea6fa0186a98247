#include <fmt/core.h>

#include "stages/compute/transforms.h"
#include "stages/imaging/shield.h"
#include "stages/python/python_host.h"
#include "stages/user_code.h"

namespace framewire {
namespace {

namespace fs = std::filesystem;

/// SOURCE:NAME.
struct FunctionName {
  std::string source;
  std::string name;

  bool is_in_a_file() const { return source.ends_with(".py"); }
};

KeyKind function_kind() {
  const std::string description = "FILE.py:NAME or MODULE:NAME";
  return {description, [description](const Node& node) {
            const std::string& text = kinds::scalar_of(node, description);
            const std::size_t colon = text.rfind(':');
            if (colon == std::string::npos || colon == 0 || colon + 1 == text.size())
              kinds::throw_expected(description, node);
            FunctionName function{text.substr(0, colon), text.substr(colon + 1)};
            if (function.is_in_a_file())
              function.source =
                  std::any_cast<fs::path>(kinds::path().parse(Node::scalar(function.source, node.location)));
            return std::any(function);
          }};
}

void check_function(const StepConfig& config) {
  const auto& function = config.options.get<FunctionName>("function");
  blaming_key("function", [&] { python_host().check(function.source, function.name); });
}

class PythonTransform final : public Transform {
 public:
  PythonTransform(const StepConfig& config, const Binding& binding, bool marks_output, Device& device)
      : output_format_(binding.output), has_table_(!binding.outputs.empty()), device_(device) {
    if (marks_output) {
      marker_ = imaging::mark_output(std::make_unique<FunctionTransform>([](const Launch&) {}), config,
                                     output_format_.value().dtype, device);
      markers_stream_ = device.make_stream();
    }
    const auto& function = config.options.get<FunctionName>("function");
    function_ =
        blaming_key("function", [&] { return python_host().load(function.source, function.name, binding); });
  }

  void prepare(const StreamInfo& stream, const Ring& input, const Ring* output) override {
    input_ = std::make_shared<LentRing>(input, stream, device_);
    if (output != nullptr)
      output_ = std::make_shared<LentRing>(*output, StreamInfo{.format = output_format_.value()}, device_);
  }

  void launch(const Launch& launch) override {
    const FramePlace place = launch.frame.place;
    function_->call({*launch.stamp,
                     {input_, launch.input.slot_stride > 0 ? place.slot : place.lane},
                     {output_, place.lane},
                     has_table_ ? launch.outputs[0].at<std::byte>(place) : nullptr,
                     launch.figures});
    if (!marker_) return;
    Launch marking = launch;
    marking.stream = markers_stream_->native();
    marker_->launch(marking);
    markers_stream_->synchronize();
  }

 private:
  std::optional<FrameFormat> output_format_;
  bool has_table_;
  Device& device_;
  std::shared_ptr<LentRing> input_;
  std::shared_ptr<LentRing> output_;
  std::unique_ptr<PythonFunction> function_;
  std::unique_ptr<Transform> marker_;
  std::unique_ptr<Stream> markers_stream_;
};

class PythonStep final : public UserCodeType {
 public:
  std::string name() const override { return "python"; }
  std::string summary() const override {
    return "Calls a Python function with each frame in turn. That makes an array, figures, the table "
           "python.rows, or all three.";
  }
  std::string table() const override { return "rows"; }
  bool has_cuda_path() const override { return false; }
  Reads reads(const StepConfig& config) const override {
    return config.options.get<std::string>("memory") == "gpu" ? Reads::gpu_arrays_from_the_host
                                                              : Reads::arrays_or_tables;
  }

  std::vector<Key> keys() const override {
    return {{"function", function_kind(),
             "In a config that Python gives as a dict, it may be the function itself.", "", true},
            {"shape", kinds::shape(),
             "Of the array that it makes. By default the input's; with 'fields' or 'columns' it then makes "
             "none."},
            {"dtype", kinds::dtype(), "The same for the element type."},
            invalid_key(),
            {"fields", kinds::new_fields(),
             "Figures that it gives for each frame, which later steps name as python.NAME."},
            {"columns", kinds::columns(), "Those of its table."},
            {"max_rows", kinds::integer(1, 1 << 24), "Of that table, for each frame.", "4096"},
            {"memory", kinds::one_of({"host", "gpu"}),
             "Where the function gets its frames, and leaves its array.", "host"}};
  }

  void check(const StepConfig& config) const override {
    if (!config.options.get<FunctionName>("function").is_in_a_file()) check_function(config);
    if (config.options.given("fields") && !config.is_named_later) {
      throw KeyError(
          "fields",
          fmt::format("no later step names them, so they would be lost; give a sink 'fields: [{}.{}]'",
                      config.name, config.options.get<std::vector<Field>>("fields").front().name));
    }
  }

  std::vector<FileUse> files(const StepConfig& config, const StreamInfo* /*stream*/) const override {
    const auto& function = config.options.get<FunctionName>("function");
    return function.is_in_a_file() ? std::vector<FileUse>{{"function", function.source}}
                                   : std::vector<FileUse>();
  }

  void check_input(const StepConfig& config, const FileUse& file) const override {
    if (std::error_code error; !is_regular_file(file.path, error))
      throw InputError(
          fmt::format("there is no file '{}'; its path starts from the config's folder", file.path.string()));
    check_function(config);
  }

  Binding bind(const StepGroup& steps, const FrameFormat& input) const override {
    const Options& keys = steps.front()->options;
    Binding binding{.figures = keys.find<std::vector<Field>>("fields").value_or(std::vector<Field>())};
    if (const auto columns = keys.find<std::vector<Column>>("columns"))
      binding.outputs = {{table(), FrameFormat::of_table(*columns, keys.get<std::int64_t>("max_rows"))}};
    if (!keys.given("shape") && !keys.given("dtype") && (keys.given("fields") || keys.given("columns")))
      return binding;
    if (input.is_table() && (!keys.given("shape") || !keys.given("dtype")))
      throw InputError("takes a table; say what it makes by 'columns', 'fields', or 'shape' with 'dtype'");
    binding.output = {keys.find<Shape>("shape").value_or(input.shape),
                      keys.find<DType>("dtype").value_or(input.dtype)};
    return binding;
  }

  void change_attributes(const StepConfig& config, const FrameFormat& input,
                         TextMap& attributes) const override {
    if (const auto output = bind({&config}, input).output) keep_attributes(input, *output, attributes);
  }

  std::unique_ptr<Transform> make(const StepGroup& steps, const FrameFormat& input,
                                  Device& device) const override {
    const Binding binding = bind(steps, input);
    return std::make_unique<PythonTransform>(
        *steps.front(), binding, binding.output && marks_output(*steps.front(), *binding.output), device);
  }
};

}  // namespace

void add_python(Registry& registry) { registry.add(std::make_unique<PythonStep>()); }

}  // namespace framewire
