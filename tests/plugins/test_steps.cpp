// A source, a transform and a sink, each of which throws at the frame `fail_at`.
#include <framewire/plugin.h>

#include <cstring>
#include <fstream>
#include <numeric>

namespace framewire {
namespace {

constexpr std::size_t kRampLength = 1000;

Key fail_at_key() { return {"fail_at", kinds::integer(0), "The frame at which it throws."}; }

class Tripwire {
 public:
  explicit Tripwire(const StepConfig& config) : fail_at_(config.options.find<std::int64_t>("fail_at")) {}

  void pass(std::uint64_t id) const {
    if (fail_at_ == id) throw std::out_of_range("the user's code has tripped");
  }

 private:
  std::optional<std::uint64_t> fail_at_;
};

class RampFiller final : public Filler, Tripwire {
 public:
  using Tripwire::Tripwire;

  void prepare(const Ring& ring) override { ring_ = &ring; }
  bool fill(std::uint64_t index, std::uint32_t slot) override {
    pass(index);
    auto* values = reinterpret_cast<std::uint32_t*>(ring_->slot(slot));
    std::iota(values, values + kRampLength, index * index);
    return true;
  }

 private:
  const Ring* ring_ = nullptr;
};

class Ramp final : public SourceType {
 public:
  std::string name() const override { return "ramp"; }
  std::string summary() const override { return "Twenty frames that count up from their ID's square."; }
  std::vector<Key> keys() const override { return {fail_at_key()}; }
  std::optional<FrameFormat> format(const StepConfig&) const override {
    return {{{kRampLength}, DType::u32}};
  }
  Placement placement(const StepConfig&) const override { return Placement::host; }
  std::uint32_t slots(const StepConfig&, const RingRequest&) const override { return 5; }

  std::unique_ptr<Source> make(const StepConfig& config, const StepContext& context) const override {
    const StreamInfo stream{.name = "ramp", .format = format(config).value(), .expected_frames = 20};
    return make_filling_source(config.name, stream, std::nullopt, std::make_unique<RampFiller>(config),
                               context);
  }
};

class Looker final : public Transform, Tripwire {
 public:
  using Tripwire::Tripwire;
  void launch(const Launch& launch) override { pass(launch.frame.id); }
};

class Look final : public TransformType {
 public:
  std::string name() const override { return "look"; }
  std::string summary() const override { return "Changes nothing."; }
  std::vector<Key> keys() const override { return {fail_at_key()}; }
  bool has_cuda_path() const override { return false; }
  Binding bind(const StepGroup&, const FrameFormat&) const override { return {}; }
  std::unique_ptr<Transform> make(const StepGroup& steps, const FrameFormat&, Device&) const override {
    return std::make_unique<Looker>(*steps.front());
  }
};

class FirstValueRecorder final : public Recorder, Tripwire {
 public:
  explicit FirstValueRecorder(const StepConfig& config)
      : Tripwire(config), file_(config.options.get<std::filesystem::path>("path")) {}

  void record(const FrameStamp& frame, const std::byte* data) override {
    pass(frame.id);
    file_ << *reinterpret_cast<const std::uint32_t*>(data) << '\n';
  }
  void commit() override { file_.flush(); }
  void close(Status) override { file_.close(); }

 private:
  std::ofstream file_;
};

class FirstValues final : public SinkType {
 public:
  std::string name() const override { return "first_values"; }
  std::string summary() const override { return "Lists each frame's first value."; }
  std::vector<Key> keys() const override {
    return {{"path", kinds::path(), "The list.", "", true}, fail_at_key()};
  }
  SinkNeeds needs(const StepConfig&) const override { return {}; }
  std::unique_ptr<Sink> make(const StepConfig& config, const StreamInfo&, const Ring&,
                             const StepContext& context) const override {
    return make_recording_sink(config.name, std::make_unique<FirstValueRecorder>(config), context.control);
  }
};

}  // namespace
}  // namespace framewire

FRAMEWIRE_PLUGIN(registry) {
  registry.add(std::make_unique<framewire::Ramp>());
  registry.add(std::make_unique<framewire::Look>());
  registry.add(std::make_unique<framewire::FirstValues>());
}
