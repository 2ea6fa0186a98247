// A step that makes a table of arrays, and one that takes a table and an array.
#include <framewire/plugin.h>

#include <algorithm>

namespace framewire {
namespace {

void require_u16(const FrameFormat& format) {
  if (format.is_table() || format.dtype != DType::u16) throw InputError("takes arrays of u16");
}

FrameFormat peaks_of(const FrameFormat& image) {
  return FrameFormat::of_table({{"row", DType::u32}, {"column", DType::u32, "pixel"}}, image.rows());
}

class PeakFinder final : public Transform {
 public:
  explicit PeakFinder(const StepConfig& config)
      : image_(config.input), table_(peaks_of(image_)), above_(config.options.get<std::int64_t>("above")) {}

  void launch(const Launch& launch) override {
    const auto* pixels = launch.input.at<const std::uint16_t>(launch.frame.place);
    // The engine must have emptied the table, and the figure.
    if (*std::max_element(pixels, pixels + image_.elements()) <= above_) return;
    TableWriter table(table_, launch.outputs[0].at<std::byte>(launch.frame.place));
    std::uint64_t found = 0;
    for (std::size_t row = 0; row < image_.rows(); ++row, pixels += image_.columns()) {
      const auto* peak = std::max_element(pixels, pixels + image_.columns());
      if (*peak <= above_) continue;
      table.add_row({row, peak - pixels});
      ++found;
    }
    launch.figures[0] = found;
  }

 private:
  FrameFormat image_;
  FrameFormat table_;
  std::int64_t above_;
};

class Peaks final : public TransformType {
 public:
  std::string name() const override { return "peaks"; }
  std::string summary() const override { return "Lists where each row has its highest pixel."; }
  std::vector<Key> keys() const override {
    return {{.name = "above",
             .kind = kinds::integer(0),
             .help = "A row counts if that pixel is above this.",
             .required = true,
             .live = true}};
  }
  bool has_cuda_path() const override { return false; }
  std::string table() const override { return "list"; }

  Binding bind(const StepGroup&, const FrameFormat& input) const override {
    require_u16(input);
    return {.outputs = {{table(), peaks_of(input)}}, .figures = {{"count", DType::u64}}};
  }
  std::unique_ptr<Transform> make(const StepGroup& steps, const FrameFormat&, Device&) const override {
    return std::make_unique<PeakFinder>(*steps.front());
  }
};

FrameFormat values_of(const FrameFormat& places) {
  return FrameFormat::of_table({{"row", DType::u32}, {"value", DType::u16}}, places.most_rows());
}

class Picker final : public Transform {
 public:
  explicit Picker(const StepConfig& config)
      : places_(config.input),
        table_(values_of(places_)),
        width_(config.second_inputs.front().format.columns()) {}

  void launch(const Launch& launch) override {
    const FramePlace place = launch.frame.place;
    const TableView places(places_, launch.input.at<const std::byte>(place));
    const auto rows = places.column<std::uint32_t>("row");
    const auto columns = places.column<std::uint32_t>("column");
    const auto* pixels = launch.second_inputs[0].at<const std::uint16_t>(place);
    TableWriter table(table_, launch.outputs[0].at<std::byte>(place));
    for (std::size_t i = 0; i < places.rows(); ++i)
      table.add_row({rows[i], pixels[rows[i] * width_ + columns[i]]});
  }

 private:
  FrameFormat places_;
  FrameFormat table_;
  std::size_t width_;
};

class Pick final : public TransformType {
 public:
  std::string name() const override { return "pick"; }
  std::string summary() const override { return "Looks a table's places up in an image."; }
  std::vector<Key> keys() const override { return {{"image", kinds::input(), "That image.", "", true}}; }
  bool has_cuda_path() const override { return false; }
  Reads reads(const StepConfig&) const override { return Reads::tables; }
  std::string table() const override { return "values"; }

  Binding bind(const StepGroup& steps, const FrameFormat& input) const override {
    blaming_key("image", [&] { require_u16(steps.front()->second_inputs.front().format); });
    return {.outputs = {{table(), values_of(input)}}};
  }
  std::unique_ptr<Transform> make(const StepGroup& steps, const FrameFormat&, Device&) const override {
    return std::make_unique<Picker>(*steps.front());
  }
};

}  // namespace
}  // namespace framewire

FRAMEWIRE_PLUGIN(registry) {
  registry.add(std::make_unique<framewire::Peaks>());
  registry.add(std::make_unique<framewire::Pick>());
}
