#include <fmt/core.h>

#include "framewire/keys.h"
#include "pipeline/base/core/log.h"
#include "stages/formats/input_file.h"
#include "stages/imaging/shield.h"
#include "stages/kernel/loaded_kernel.h"
#include "stages/user_code.h"

namespace framewire::kernel {
namespace {

using Extent = std::array<unsigned, 3>;

constexpr Extent kLargestBlock{1024, 1024, 64};
constexpr Extent kLargestGrid{INT32_MAX, 65535, 65535};

KeyKind extent_kind(Extent largest) {
  return {
      "[x], [x, y] or [x, y, z]", [largest](const Node& node) {
        const auto sizes =
            std::any_cast<std::vector<std::int64_t>>(kinds::integer_list(1, INT32_MAX).parse(node));
        Extent extent{1, 1, 1};
        if (sizes.empty() || sizes.size() > extent.size())
          throw InputError("give one to three sizes, such as [32, 8]");
        for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
          if (sizes[axis] > largest.at(axis))
            throw InputError(fmt::format("CUDA allows {} along {}; lower it", largest.at(axis), "xyz"[axis]));
          extent.at(axis) = static_cast<unsigned>(sizes[axis]);
        }
        return std::any(extent);
      }};
}

FrameFormat output_format_of(const Options& keys, const FrameFormat& input) {
  FrameFormat output{keys.find<Shape>("shape").value_or(input.shape),
                     keys.find<DType>("dtype").value_or(input.dtype)};
  blaming_key("shape", [&] { output.validate(); });
  return output;
}

Geometry geometry_of(const Options& keys, const FrameFormat& output) {
  const Extent block =
      keys.find<Extent>("block").value_or(output.rows() > 1 ? Extent{32, 8, 1} : Extent{256, 1, 1});
  if (block[0] * block[1] * block[2] > kLargestBlock[0])
    throw KeyError("block", fmt::format("CUDA allows {} threads in a block; lower it", kLargestBlock[0]));
  const std::array elements{output.columns(), output.rows(), output.planes()};
  Extent covering{};
  for (std::size_t axis = 0; axis < covering.size(); ++axis) {
    covering.at(axis) = static_cast<unsigned>((elements.at(axis) + block.at(axis) - 1) / block.at(axis));
    if (covering.at(axis) > kLargestGrid.at(axis) && !keys.given("grid"))
      throw InputError(
          fmt::format("no grid has a thread for each element of {}; give 'grid'", to_string(output)));
  }
  return {keys.find<Extent>("grid").value_or(covering), block,
          static_cast<unsigned>(keys.get<std::int64_t>("shared_bytes"))};
}

class KernelStep final : public UserCodeType {
 public:
  std::string name() const override { return "kernel"; }
  std::string summary() const override {
    return "Runs your own CUDA kernel on each frame, compiled at the start. It needs a GPU.";
  }

  std::vector<Key> keys() const override {
    return {
        {"path", kinds::path(), "The CUDA source file.", "", true},
        {"function", kinds::text(), "The kernel's name.", "process"},
        {"shape", kinds::shape(), "The output's shape. By default the input's."},
        {"dtype", kinds::dtype(), "The output's element type. By default the input's."},
        invalid_key(),
        {"parameters", parameters_kind(), "Constants, which the kernel finds in `fw::parameters`."},
        {"block", extent_kind(kLargestBlock),
         "Threads in a block. By default [32, 8], or [256] for one row."},
        {"grid", extent_kind(kLargestGrid),
         "Blocks. By default enough for a thread at each column (x), row (y) and plane (z) of the output."},
        {"shared_bytes", kinds::integer(0, kMiB), "Dynamic shared memory for each block.", "0"},
        {"options", kinds::list_of<std::string>("a list of words", kinds::text()),
         "For the compiler, such as `--use_fast_math`."}};
  }

  bool has_cpu_path() const override { return false; }

  std::vector<FileUse> files(const StepConfig& config, const StreamInfo* /*stream*/) const override {
    return {{"path", config.options.get<std::filesystem::path>("path")}};
  }

  void check_input(const StepConfig& /*config*/, const FileUse& file) const override {
    const InputFile readable(file.path);
  }

  Binding bind(const StepGroup& steps, const FrameFormat& input) const override {
    const Options& keys = steps.front()->options;
    const FrameFormat output = output_format_of(keys, input);
    geometry_of(keys, output);
    [[maybe_unused]] const KernelSource source = read_kernel_source(keys, input, output);
    if constexpr (FRAMEWIRE_WITH_CUDA != 0) {
      // So that `check` finds its mistakes, on a host with no GPU too.
      if (const auto obstacle = why_no_compiler()) {
        log::sparingly(fmt::format("{}: its code is not checked, as {}", steps.front()->name, *obstacle));
      } else {
        compile(source, std::nullopt);
      }
    }
    return {.output = output};
  }

  void change_attributes(const StepConfig& config, const FrameFormat& input,
                         TextMap& attributes) const override {
    keep_attributes(input, output_format_of(config.options, input), attributes);
  }

  std::unique_ptr<Transform> make([[maybe_unused]] const StepGroup& steps,
                                  [[maybe_unused]] const FrameFormat& input,
                                  [[maybe_unused]] Device& device) const override {
    if constexpr (FRAMEWIRE_WITH_CUDA != 0) {
      if (Gpu* gpu = device.gpu()) return compile_and_load(*steps.front(), input, *gpu);
    }
    throw InputError("runs only on a GPU");
  }

 private:
  [[maybe_unused]] static std::unique_ptr<Transform> compile_and_load(const StepConfig& config,
                                                                      const FrameFormat& input, Gpu& gpu) {
    if (const auto obstacle = why_no_compiler()) throw InputError(*obstacle);
    const FrameFormat output = output_format_of(config.options, input);
    const CompiledKernel compiled =
        compile(read_kernel_source(config.options, input, output), gpu.properties().compute_capability);
    for (const std::string& warning : compiled.warnings) log::warning("{}: {}", config.name, warning);
    auto loaded = load_kernel(compiled, geometry_of(config.options, output), gpu);
    return marks_output(config, output) ? imaging::mark_output(std::move(loaded), config, output.dtype, gpu)
                                        : std::move(loaded);
  }
};

}  // namespace
}  // namespace framewire::kernel

namespace framewire {

void add_kernel(Registry& registry) { registry.add(std::make_unique<kernel::KernelStep>()); }

}  // namespace framewire
