#include "tests/scheduling/steps.h"

#include <gtest/gtest.h>

#include "framewire/transform.h"
#include "tests/scheduling/machine.h"

namespace framewire::scheduling {
namespace {

std::string field_name(std::size_t step) {
  return step == 0 ? source_field.name : name_of_step(step) + ".figure";
}

std::optional<std::size_t> place_of_field(const StepSpec& spec, const StepConfig& config) {
  return spec.field ? find_field(config.fields, field_name(*spec.field)) : std::nullopt;
}

/// Gives the host's part of a result.
void conclude(const StepSpec& spec, const Launch& launch, std::uint64_t result) {
  if (spec.kind != StepSpec::Kind::measure) {
    *launch.passes = !is_vetoed(result);
    return;
  }
  *launch.outputs[0].at<std::uint64_t>(launch.frame.place) = result;
  *launch.figures = figure_of(result);
}

class Finisher final : public Transform {
 public:
  explicit Finisher(const StepSpec& spec) : spec_(spec) {}
  void launch(const Launch& launch) override {
    conclude(spec_, launch, *launch.input.at<std::uint64_t>(launch.frame.place));
  }

 private:
  const StepSpec& spec_;
};

/// On a GPU its work begins and ends apart, and its inputs must stay as they are between the two.
class Work final : public Transform {
 public:
  Work(const StepSpec& spec, Witness& witness, const StepConfig& config)
      : spec_(spec),
        witness_(witness),
        field_(place_of_field(spec, config)),
        key_(config.options.get<std::int64_t>("key")) {}

  void launch(const Launch& launch) override {
    if (launch.frame.id >= witness_.fails_from.value_or(UINT64_MAX)) throw RunError("it broke");
    const auto reading = std::make_shared<Reading>();
    const auto begin = [this, launch, reading] {
      if (!launch.frame.place.skip()) witness_.readings.push_back(*reading = read(launch));
      if (spec_.ordered || spec_.gathers > 0) {
        EXPECT_EQ(running_, 0) << "an ordered step has two frames at once";
      }
      ++running_;
    };
    const auto end = [this, launch, reading] {
      --running_;
      if (!launch.frame.place.skip()) {
        EXPECT_TRUE(read(launch) == *reading) << "a buffer was reused while it was read";
      }
      write(launch, *reading);
    };
    if (auto* stream = static_cast<Queue*>(launch.stream)) {
      stream->emplace_back(begin);
      stream->emplace_back(end);
    } else {
      begin();
      end();
    }
  }

  void launch_together(std::span<const Launch> launches) override {
    EXPECT_LE(launches.size(), spec_.together);
    witness_.batches.push_back(launches.size());
    for (const Launch& one : launches) {
      EXPECT_TRUE(one.stream != nullptr && one.stream == launches.front().stream);
      launch(one);
    }
  }

 private:
  Reading read(const Launch& launch) const {
    const FramePlace place = launch.frame.place;
    return {launch.frame.id,
            spec_.kind == StepSpec::Kind::veto_by_field ? 0 : *launch.input.at<std::uint64_t>(place),
            spec_.second ? *launch.second_inputs[0].at<std::uint64_t>(place) : 0,
            field_ ? launch.stamp->fields.at(*field_).bits() : 0};
  }

  void write(const Launch& launch, const Reading& reading) {
    const FramePlace place = launch.frame.place;
    if (spec_.kind == StepSpec::Kind::sum) {
      if (!place.skip()) sum_ = mix(sum_, reading.value);
      if (*launch.passes) *launch.output.at<std::uint64_t>(place) = std::exchange(sum_, 0);
    } else if (spec_.kind == StepSpec::Kind::map) {
      *launch.output.at<std::uint64_t>(place) = reading.result(key_);
    } else if (spec_.result_bytes > 0) {
      *launch.result.at<std::uint64_t>(place) = reading.result(key_);
    } else {
      conclude(spec_, launch, reading.result(key_));
    }
  }

  const StepSpec& spec_;
  Witness& witness_;
  std::optional<std::size_t> field_;
  std::uint64_t key_;
  std::uint64_t sum_ = 0;
  int running_ = 0;
};

class Keeper final : public FrameSink {
 public:
  Keeper(const StepSpec& spec, Witness& witness, const StepConfig& config)
      : spec_(spec), witness_(witness), field_(place_of_field(spec, config)) {}

  Downstream downstream() const override { return {.holds = spec_.holds ? 2U : 0U}; }
  void take(FrameRef frame) override {
    EXPECT_FALSE(witness_.ended);
    const std::uint64_t value = *reinterpret_cast<const std::uint64_t*>(frame.data());
    witness_.readings.push_back(
        {frame.stamp().id, value, 0, field_ ? frame.stamp().fields.at(*field_).bits() : 0});
    witness_.held.push_back({std::move(frame), value});
  }
  void skip(Range ids, const std::string& /*reason*/) override {
    EXPECT_FALSE(witness_.ended);
    for (std::uint64_t id = ids.first; id < ids.end(); ++id) witness_.skipped.insert(id);
  }
  void end() override { EXPECT_FALSE(std::exchange(witness_.ended, true)); }
  void finish() override {}
  void describe(StepReport& /*report*/) const override {}

 private:
  const StepSpec& spec_;
  Witness& witness_;
  std::optional<std::size_t> field_;
};

template <class Base>
class Simulated : public Base {
 public:
  Simulated(StepSpec of_spec, Witness* its_witness) : spec(std::move(of_spec)), witness(its_witness) {}

  std::string name() const override { return "simulated"; }
  std::string summary() const override { return {}; }
  std::vector<Key> keys() const override {
    return {{"field", kinds::field(), ""}, {"key", kinds::integer(0), "", "0", false, true}};
  }

 protected:
  StepSpec spec;
  Witness* witness;
};

class WorkType final : public Simulated<TransformType> {
 public:
  using Simulated::Simulated;

  bool has_cuda_path() const override { return spec.on_gpu; }
  Reads reads(const StepConfig& /*config*/) const override {
    return spec.kind == StepSpec::Kind::veto_by_field ? Reads::fields : Reads::arrays;
  }
  Binding bind(const StepGroup& /*steps*/, const FrameFormat& input) const override {
    using enum StepSpec::Kind;
    Binding binding{.result_bytes = spec.result_bytes,
                    .ordered = spec.ordered,
                    .reentrant = spec.reentrant,
                    .vetoes = spec.kind == veto || spec.kind == veto_by_field,
                    .gathers = spec.gathers,
                    .together = spec.together};
    if (spec.kind == map || spec.kind == sum) binding.output = input;
    if (spec.kind != measure) return binding;
    binding.outputs = {{"named", input}};
    binding.figures = {{"figure", DType::u64}};
    return binding;
  }
  std::unique_ptr<Transform> make(const StepGroup& steps, const FrameFormat& /*input*/,
                                  Device& /*device*/) const override {
    return std::make_unique<Work>(spec, *witness, *steps.front());
  }
  std::unique_ptr<Transform> make_finisher(const StepConfig& /*config*/) const override {
    return std::make_unique<Finisher>(spec);
  }
};

class KeeperType final : public Simulated<SinkType> {
 public:
  using Simulated::Simulated;

  SinkNeeds needs(const StepConfig& /*config*/) const override { return {.reads_gpu_memory = spec.on_gpu}; }
  std::unique_ptr<Sink> make(const StepConfig& config, const StreamInfo& /*stream*/, const Ring& /*ring*/,
                             const StepContext& /*context*/) const override {
    return make_sink<Keeper>(spec, *witness, config);
  }
};

/// It makes no source, as the Schedule is that.
class FedType final : public Simulated<SourceType> {
 public:
  FedType(bool on_gpu, std::uint32_t slots) : Simulated({.on_gpu = on_gpu}, nullptr), slots_(slots) {}

  std::optional<FrameFormat> format(const StepConfig& /*config*/) const override { return one_number; }
  Placement placement(const StepConfig& /*config*/) const override {
    return spec.on_gpu ? Placement::gpu : Placement::host;
  }
  std::uint32_t slots(const StepConfig& /*config*/, const RingRequest& /*request*/) const override {
    return slots_;
  }
  std::unique_ptr<Source> make(const StepConfig& /*config*/, const StepContext& /*context*/) const override {
    return nullptr;
  }

 private:
  std::uint32_t slots_;
};

}  // namespace

SimulatedSteps::SimulatedSteps(const Graph& graph, std::vector<Witness>& witnesses) : config{&registry} {
  config.settings.lanes = graph.lanes;
  config.settings.dispatch = Dispatch::poll;
  for (std::size_t index = 0; index < graph.steps.size(); ++index) {
    const StepSpec& spec = graph.steps[index];
    std::unique_ptr<StepType>& type = types.emplace_back();
    if (index == 0) {
      type = std::make_unique<FedType>(spec.on_gpu, graph.slots);
    } else if (spec.kind == StepSpec::Kind::sink) {
      type = std::make_unique<KeeperType>(spec, &witnesses[index]);
    } else {
      type = std::make_unique<WorkType>(spec, &witnesses[index]);
    }
    Node keys{Node::Kind::map};
    if (spec.field) {
      keys.keys.push_back(Node::scalar("field"));
      keys.items.push_back(Node::scalar(field_name(*spec.field)));
    }
    Problems problems;
    StepConfig& step = config.steps.emplace_back(StepConfig{
        type.get(), name_of_step(index), spec.from.step, Options::parse(keys, type->keys(), "", problems)});
    problems.throw_if_any();
    if (spec.from.named) step.from_output = "named";
    if (spec.second)
      step.second_inputs.push_back({"second", spec.second->step, spec.second->named ? "named" : ""});
  }
}

}  // namespace framewire::scheduling
