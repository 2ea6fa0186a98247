// A plugin with one step, which lists the pixels of a u16 frame that are above a threshold.
#include <framewire/plugin.h>

using namespace framewire;

namespace {

FrameFormat list_format() {
  return FrameFormat::of_table({{"row", DType::u32}, {"column", DType::u32}, {"value", DType::u16, "counts"}},
                               /*most_rows=*/1000);
}

class Finder final : public Transform {
 public:
  Finder(const StepConfig& config, Device& device)
      : input_(config.input),
        validity_(config.attributes, config.input, device),
        threshold_(config.options.get<std::int64_t>("threshold")) {}

  void launch(const Launch& launch) override {
    const auto* pixels = launch.input.at<const std::uint16_t>(launch.frame.place);
    const Validity validity = validity_.in_frame(launch.frame.missing_bands);
    TableWriter list(list_, launch.outputs[0].at<std::byte>(launch.frame.place));
    std::uint64_t count = 0;
    for (std::uint32_t i = 0, end = input_.elements(); i < end; ++i) {
      if (pixels[i] <= threshold_ || validity.is_invalid(pixels[i], i)) continue;
      ++count;
      if (!list.is_full()) list.add_row({i / input_.columns(), i % input_.columns(), pixels[i]});
    }
    launch.figures[0] = count;
  }

 private:
  FrameFormat input_;
  FrameFormat list_ = list_format();
  StreamValidity validity_;
  std::int64_t threshold_;
};

class Bright final : public TransformType {
 public:
  std::string name() const override { return "bright"; }
  std::string summary() const override { return "Counts bright pixels, and lists the first 1000."; }
  std::vector<Key> keys() const override {
    return {{.name = "threshold",
             .kind = kinds::integer(0, 65535),
             .help = "A pixel is bright above this.",
             .required = true,
             .live = true}};
  }
  bool has_cuda_path() const override { return false; }
  bool changes_frames() const override { return false; }
  std::string table() const override { return "list"; }

  Binding bind(const StepGroup& /*steps*/, const FrameFormat& input) const override {
    if (input.dtype != DType::u16 || input.planes() != 1) throw InputError("takes u16 frames of one plane");
    return {.outputs = {{"list", list_format()}}, .figures = {{"count", DType::u64}}};
  }

  std::unique_ptr<Transform> make(const StepGroup& steps, const FrameFormat&, Device& device) const override {
    return std::make_unique<Finder>(*steps.front(), device);
  }
};

}  // namespace

FRAMEWIRE_PLUGIN(registry) { registry.add(std::make_unique<Bright>()); }
