#include <array>
#include <charconv>

#include "framewire/keys.h"
#include "pipeline/base/core/text.h"
#include "pipeline/base/frame/pixel_bounds.h"
#include "stages/compute/transforms.h"
#include "stages/imaging/reduce.h"
#include "stages/imaging/region.h"
#include "stages/imaging/scan_checks.h"

namespace framewire::imaging {
namespace {

bool is_by_field(const StepConfig& config) { return config.options.given("field"); }

std::vector<Column> veto_columns(const StepConfig& config) {
  if (is_by_field(config)) return {{"kept", DType::u64}};
  return {{"pixels", DType::u64}, {"kept", DType::u64}};
}

/// Decides by a field, or by the count of pixels that the device has left.
class VetoDecider final : public Transform {
 public:
  explicit VetoDecider(const StepConfig& config) : rows_(FrameFormat::of_table(veto_columns(config), 1, 1)) {
    if (is_by_field(config))
      field_ = find_field(config.fields, config.options.get<FieldNames>("field").names.front());
    take_keys(config);
  }

  bool take_keys(const StepConfig& config) override {
    const Options& keys = config.options;
    if (field_) {
      lowest_ = keys.find<Number>("at_least").value_or(-HUGE_VAL).as<long double>();
      highest_ = keys.find<Number>("at_most").value_or(HUGE_VAL).as<long double>();
    } else {
      lowest_ = keys.get<std::int64_t>("min_pixels");
      highest_ = keys.find<std::int64_t>("max_pixels").value_or(kinds::kLargest);
    }
    return true;
  }

  void launch(const Launch& launch) override {
    const FramePlace place = launch.frame.place;
    const Number value =
        field_ ? launch.stamp->fields[*field_] : launch.input.at<const VetoResult>(place)->pixels;
    const bool kept = value.as<long double>() >= lowest_ && value.as<long double>() <= highest_;
    *launch.passes = kept;
    ++(kept ? kept_ : vetoed_);
    const std::array<Number, 2> row{value, kept};
    const auto cells = std::span(row).last(rows_.table.size());
    std::ranges::copy(cells, launch.figures);
    TableWriter(rows_, launch.outputs[0].at<std::byte>(place)).add_row(cells);
  }

  void describe(StepReport& report) const override {
    report.summary = {{"kept", kept_}, {"vetoed", vetoed_}};
  }

 private:
  FrameFormat rows_;
  std::optional<std::size_t> field_;
  long double lowest_ = 0;
  long double highest_ = 0;
  double kept_ = 0;
  double vetoed_ = 0;
};

/// A whole number keeps every digit, as a time in nanoseconds needs.
KeyKind bound_kind() {
  return {
      kinds::number().description, [](const Node& node) {
        std::uint64_t large = 0;
        const char* end = node.text.data() + node.text.size();
        if (const auto read = std::from_chars(node.text.data(), end, large);
            read.ec == std::errc() && read.ptr == end)
          return std::any(Number(large));
        const auto whole = parse_integer(node.text);
        return std::any(whole ? Number(*whole) : Number(std::any_cast<double>(kinds::number().parse(node))));
      }};
}

class Veto final : public TransformType {
 public:
  std::string name() const override { return "veto"; }
  std::string summary() const override {
    return "Passes on only the frames with enough pixels over a threshold, or with a field within bounds. "
           "The table "
           "veto.rows has kept, after pixels if it counts them.";
  }
  std::string table() const override { return "rows"; }
  Reads reads(const StepConfig& config) const override {
    return is_by_field(config) ? Reads::fields : Reads::arrays;
  }

  std::vector<Key> keys() const override {
    return {{.name = "threshold",
             .kind = kinds::number(),
             .help = "A valid pixel counts if it is above this.",
             .live = true},
            {"min_pixels", kinds::integer(0), "A frame is kept with at least so many.", "1", false, true},
            {.name = "max_pixels",
             .kind = kinds::integer(0),
             .help = "And with at most so many. By default, any number.",
             .live = true},
            {"field", kinds::field(),
             "Decides by this, in place of a threshold. A frame whose field is NaN is vetoed."},
            {.name = "at_least",
             .kind = bound_kind(),
             .help = "A frame is kept if its field is at least this.",
             .live = true},
            {.name = "at_most", .kind = bound_kind(), .help = "And at most this.", .live = true}};
  }

  void check(const StepConfig& config) const override {
    const Options& keys = config.options;
    if (!is_by_field(config) && !keys.given("threshold"))
      throw InputError(
          "the key 'threshold' is missing; give a number, or a 'field' with 'at_least' or 'at_most'");
    const auto refuse = [&](std::initializer_list<const char*> others, const char* why) {
      for (const char* key : others) {
        if (keys.given(key)) throw KeyError(key, why);
      }
    };
    if (is_by_field(config))
      refuse({"threshold", "min_pixels", "max_pixels"}, "is for counting pixels; remove it, or 'field'");
    if (!is_by_field(config))
      refuse({"at_least", "at_most"},
             "is a bound for a 'field'; for pixels use 'min_pixels' and 'max_pixels'");
    if (is_by_field(config) && !keys.given("at_least") && !keys.given("at_most"))
      throw KeyError("field", "needs a bound; give 'at_least', 'at_most' or both");
    if (keys.find<std::int64_t>("max_pixels").value_or(kinds::kLargest) <
        keys.get<std::int64_t>("min_pixels"))
      throw KeyError("max_pixels", "is below 'min_pixels', so no frame would be kept; raise it");
    if (keys.find<Number>("at_most").value_or(HUGE_VAL).as<long double>() <
        keys.find<Number>("at_least").value_or(-HUGE_VAL).as<long double>())
      throw KeyError("at_most", "is below 'at_least', so no frame would be kept; raise it");
  }

  Binding bind(const StepGroup& steps, const FrameFormat& input) const override {
    const std::vector<Column> columns = veto_columns(*steps.front());
    Binding binding{.outputs = {{table(), FrameFormat::of_table(columns, 1, 1)}}, .vetoes = true};
    for (const Column& column : columns) binding.figures.push_back({column.name, column.dtype});
    if (is_by_field(*steps.front())) return binding;
    require_real(input);
    binding.result_bytes = sizeof(VetoResult);
    binding.scratch_bytes = kReductionScratchBytes;
    binding.obeys_doorbell = true;
    return binding;
  }

  std::unique_ptr<Transform> make(const StepGroup& steps, const FrameFormat& input,
                                  Device& device) const override {
    const StepConfig& config = *steps.front();
    if (is_by_field(config)) return make_finisher(config);
    return visit_component(input.dtype, [&]<class Pixel>(Pixel) -> std::unique_ptr<Transform> {
      const std::optional<Pixel> lowest = lowest_above<Pixel>(config.options.get<double>("threshold"));
      const VetoReducer<Pixel> counter{lowest.value_or(0), lowest.has_value()};
      return std::make_unique<FunctionTransform>(
          [reduce = Reduction<Pixel, VetoReducer<Pixel>>{counter, multiprocessors_of(device)},
           scan = Scan::flat(input.elements()), checks = ScanChecks(config, device)](const Launch& launch) {
            reduce(checks.for_frame(scan, launch), launch);
          });
    });
  }

  std::unique_ptr<Transform> make_finisher(const StepConfig& config) const override {
    return std::make_unique<VetoDecider>(config);
  }
};

}  // namespace
}  // namespace framewire::imaging

namespace framewire {

void add_veto(Registry& registry) { registry.add(std::make_unique<imaging::Veto>()); }

}  // namespace framewire
