// What all steps declare. source.h, transform.h and sink.h have the three roles.
#pragma once

#include <functional>
#include <memory>

#include "framewire/device.h"
#include "framewire/keys.h"
#include "framewire/step_report.h"

namespace framewire {

struct GpuProperties;
struct Plan;
class Pollers;
class ProcessScope;
class RunControl;
class SinkType;
class StepType;
class TransformType;

enum class Role : std::uint8_t { source, transform, sink };

/// What a step takes under a key of the kind kinds::input().
struct SecondInput {
  std::string key;
  std::size_t step = 0;
  /// Empty for the frames that the step passes on.
  std::string output{};
  /// The planner fills these two in.
  FrameFormat format{};
  TextMap attributes{};
};

/// One step of a config.
struct StepConfig {
  const StepType* type = nullptr;
  std::string name;
  /// The earlier step whose frames it takes.
  std::size_t from = 0;
  Options options;
  /// The metadata that a stream must have for it to run: its own `when`, and those of the steps before it.
  TextMap when{};
  /// Its keys as they were written.
  std::string text{};
  /// Which of that step's named outputs it takes in their place, if any.
  std::string from_output{};
  /// In the order of their keys.
  std::vector<SecondInput> second_inputs{};
  /// For a transform whose table has a `path`: what writes it.
  const SinkType* table_writer = nullptr;
  /// Whether a later step takes one of its named outputs, or names one of its figures.
  bool is_named_later = false;
  /// Whether its frames are better passed on compressed: a sink would take them so, or a GPU decode them.
  bool may_compress = false;

  // The planner fills in the rest.
  /// Of the frames that it takes.
  FrameFormat input{};
  TextMap attributes{};
  std::vector<Field> fields{};
  /// And those of the frames that it passes on.
  TextMap output_attributes{};
  /// What its type's map_hashes() gave when the stream began.
  TextMap map_hashes{};
};

struct FileUse {
  std::string key;
  std::filesystem::path path;
  enum class Access : std::uint8_t { read, create, replace } access = Access::read;
};

/// Methods that take a config throw a KeyError, or any InputError, for what is wrong with it.
class StepType {
 public:
  virtual ~StepType() = default;

  virtual Role role() const = 0;
  virtual std::string name() const = 0;
  virtual std::string summary() const = 0;
  virtual std::vector<Key> keys() const = 0;

  /// Checks what does not depend on the frames.
  virtual void check(const StepConfig& /*config*/) const {}
  /// Checks what it reads for `file.key`, as far as that does not depend on the frames.
  virtual void check_input(const StepConfig& /*config*/, const FileUse& /*file*/) const {}
  /// For a source or a sink: checks that it can take such frames.
  virtual void check_format(const StepConfig& /*config*/, const FrameFormat& /*format*/) const {}
  /// Whether anything but figures in the report comes of it.
  virtual bool has_output(const StepConfig& /*config*/) const { return role() == Role::sink; }
  /// Whether some stream could make it write to `path`.
  virtual bool may_write(const StepConfig& /*config*/, const std::filesystem::path& /*path*/) const {
    return false;
  }
  /// The files that it touches. Without a `stream`, those whose names depend on it are left out.
  virtual std::vector<FileUse> files(const StepConfig& /*config*/, const StreamInfo* /*stream*/) const {
    return {};
  }
};

/// Whether a step keeps a second, pinned ring when its frames are on the GPU.
enum class Staging : std::uint8_t { never, as_fallback, always };

/// How much of a ring something outside can take, such as a NIC.
struct RingLimit {
  std::size_t bytes = 0;
  std::string cause;
};

/// What the planner knows when it asks a source how many slots its ring has.
struct RingRequest {
  FrameFormat format;
  Memory memory = Memory::host;
  /// As many slots as suit such frames, and as many as sinks ask to hold.
  std::uint32_t usual_slots = 0;
  std::uint32_t held_slots = 0;
  /// Null unless a GPU is open.
  const GpuProperties* gpu = nullptr;
  /// Those of the sinks that read the ring.
  std::vector<RingLimit> limits{};

  /// `slots`, or with a warning from `step` as many as the limits leave room for.
  std::uint32_t within_limits(std::uint32_t slots, const std::string& step) const;
};

/// What a source or a sink is made with. A plugin needs only the device, and passes the rest on.
struct StepContext {
  Device& device;
  RunControl& control;
  Pollers& pollers;
  ProcessScope& process;
  /// How many frames may be in the steps at once. Not known yet when the source is made.
  std::uint32_t lanes = 0;
};

/// Rewrites a plan so that fewer passes do the same work.
using FusionRule = std::function<void(Plan&)>;

/// The steps that a config may name. It must outlive every config that is read with it.
class Registry {
 public:
  /// What the planner puts in where it is needed, though no config names it.
  struct Implied {
    std::shared_ptr<const TransformType> decode;
    std::shared_ptr<const TransformType> encode;
    /// For the `path` of a step with a table.
    std::shared_ptr<const SinkType> write_table;
  };

  void add(std::unique_ptr<StepType> type);
  void add(FusionRule rule) { rules_.push_back(std::move(rule)); }

  const StepType* find(const std::string& name) const;
  std::vector<std::string> names() const;
  /// Its own, and those for writing its table if it has one.
  std::vector<Key> keys_of(const StepType& type) const;
  const std::vector<std::shared_ptr<const StepType>>& types() const { return types_; }
  const std::vector<FusionRule>& fusion_rules() const { return rules_; }

  Implied implied;

 private:
  std::vector<std::shared_ptr<const StepType>> types_;
  std::vector<FusionRule> rules_;
};

}  // namespace framewire
