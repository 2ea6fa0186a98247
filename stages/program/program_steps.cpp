// The two steps by which a program that uses the library joins a pipeline.
#include <fmt/core.h>

#include "framewire/keys.h"
#include "stages/fields_key.h"
#include "stages/program/inlet.h"
#include "stages/program/outlet.h"
#include "stages/sources/local_source.h"

namespace framewire {
namespace {

template <class End>
std::shared_ptr<End> programs_end(const StepConfig& config, const StepContext& context, const char* user) {
  if (auto end = context.process.find<End>(End::kStepType)) return end;
  throw InputError(
      fmt::format("{}: no program is at this step; run the config with the library's {}", config.name, user));
}

class ProgramSource final : public FrameSource {
 public:
  ProgramSource(std::string name, StreamInfo stream, std::shared_ptr<Inlet> inlet, const StepContext& context)
      : name_(std::move(name)), stream_(std::move(stream)), inlet_(std::move(inlet)), context_(context) {}

  std::optional<StreamInfo> await_stream() override { return stream_; }

  void start(const Ring& ring, SourcePort& port) override {
    inlet_->open(name_, ring, stream_, context_);
    thread_ = context_.pollers.start(name_, [this, &port] {
      try {
        inlet_->forward(port, context_.pollers.busy_poll());
      } catch (const std::exception& error) {
        context_.control.stop_with({name_ + ": " + error.what()});
      }
      inlet_->end();
      port.close();
    });
  }

  void on_slot_free(std::uint32_t slot) override { inlet_->on_slot_free(slot); }

  void finish() override {
    inlet_->end();
    if (thread_.joinable()) thread_.join();
  }

  void describe(StepReport& /*report*/) const override {}

 private:
  std::string name_;
  StreamInfo stream_;
  std::shared_ptr<Inlet> inlet_;
  StepContext context_;
  std::jthread thread_;
};

class FromProgram final : public LocalSourceType {
 public:
  std::string name() const override { return Inlet::kStepType; }
  std::string summary() const override { return "Frames from a C++ or Python program's Sender."; }

  std::vector<Key> keys() const override {
    std::vector<Key> all =
        with_shared_keys({{"shape", kinds::shape(), "A frame's shape.", "", true},
                          {"dtype", kinds::dtype(), "The element type.", "", true},
                          {"fields", kinds::new_fields(),
                           "Numbers that the program gives with each frame. They are f64 by default."}});
    std::erase_if(all, [](const Key& key) { return key.name == "rate"; });
    return all;
  }

  std::optional<std::vector<Field>> fields(const StepConfig& config) const override {
    return config.options.find<std::vector<Field>>("fields").value_or(std::vector<Field>());
  }

  Supply supply(const StepConfig& /*config*/) const override { return Supply::only_one; }

  std::optional<FrameFormat> format(const StepConfig& config) const override {
    FrameFormat format{config.options.get<Shape>("shape"), config.options.get<DType>("dtype")};
    blaming_key("shape", [&] { format.validate(); });
    return format;
  }

  std::unique_ptr<Source> make(const StepConfig& config, const StepContext& context) const override {
    StreamInfo stream = stream_for(config, format(config).value(), std::nullopt);
    stream.fields = fields(config).value();
    return make_source<ProgramSource>(config.name, std::move(stream),
                                      programs_end<Inlet>(config, context, "Sender"), context);
  }
};

class ProgramSink final : public FrameSink {
 public:
  explicit ProgramSink(std::shared_ptr<Outlet> outlet) : outlet_(std::move(outlet)) {}

  Downstream downstream() const override { return {.keeps_slots = true}; }
  void take(FrameRef frame) override { outlet_->offer(std::move(frame)); }
  void end() override { outlet_->end(); }
  void finish() override { outlet_->detach(); }
  void describe(StepReport& /*report*/) const override {}

 private:
  std::shared_ptr<Outlet> outlet_;
};

class ToProgram final : public SinkType {
 public:
  std::string name() const override { return Outlet::kStepType; }
  std::string summary() const override {
    return "Lends frames or tables to a C++ or Python program's Receiver.";
  }

  std::vector<Key> keys() const override {
    return {{"memory", kinds::one_of({"auto", "host"}),
             "Where the program gets them; auto is where the step before has them.", "auto"},
            more_fields_key()};
  }

  SinkNeeds needs(const StepConfig& config) const override {
    // The frame in hand, the next, some whose GPU work is still running, and the one that is never lent.
    constexpr std::uint32_t kHolds = 5;
    return {.reads_gpu_memory = config.options.get<std::string>("memory") == "auto",
            .holds = kHolds,
            .takes_tables = true};
  }

  std::unique_ptr<Sink> make(const StepConfig& config, const StreamInfo& stream, const Ring& ring,
                             const StepContext& context) const override {
    auto outlet = programs_end<Outlet>(config, context, "Receiver");
    outlet->open(config.name, ring, stream, context);
    return make_sink<ProgramSink>(std::move(outlet));
  }
};

}  // namespace

void add_from_program(Registry& registry) { registry.add(std::make_unique<FromProgram>()); }
void add_to_program(Registry& registry) { registry.add(std::make_unique<ToProgram>()); }

}  // namespace framewire
