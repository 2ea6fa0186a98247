// How a step is declared: its keys, what it makes of a frame's format, and how it is made.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/step/options.h"
#include "pipeline/step/step.h"

namespace framewire {

struct GpuProperties;
class StepType;

enum class Role : std::uint8_t { source, transform, sink };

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
  /// Of the frames that it takes. The planner fills these two in.
  FrameFormat input{};
  TextMap attributes{};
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

class SourceType : public StepType {
 public:
  /// `with_steps`: on the GPU if that is where its frames are used.
  enum class Placement : std::uint8_t { host, gpu, with_steps };

  /// Where a service's next stream comes from.
  enum class Supply : std::uint8_t {
    from_a_peer,
    /// Each stream has new frames, as a camera's has.
    begins_again,
    /// The service ends with its first stream.
    only_one,
    /// Another stream would repeat the frames, so the service idles after one that has a known length.
    plays_once,
  };

  Role role() const final { return Role::source; }

  virtual Supply supply(const StepConfig& /*config*/) const { return Supply::plays_once; }
  /// The format of its frames, unless only a peer can tell.
  virtual std::optional<FrameFormat> format(const StepConfig& config) const = 0;
  /// Its stream's attributes, as far as they are known before any peer has spoken.
  virtual TextMap attributes(const StepConfig& /*config*/) const { return {}; }
  /// Once a peer has: `merged` has those, and then the rest of `received`.
  virtual void finish_attributes(TextMap& /*merged*/, const TextMap& /*received*/) const {}
  virtual Placement placement(const StepConfig& config) const = 0;
  virtual std::uint32_t slots(const StepConfig& config, const RingRequest& request) const = 0;
  virtual Staging staging(const StepConfig& /*config*/) const { return Staging::never; }
  virtual std::unique_ptr<Source> make(const StepConfig& config, const StepContext& context) const = 0;
};

/// What a transform makes of one input format, and the memory that it needs for that.
struct Binding {
  /// With none, the input passes on unchanged.
  std::optional<FrameFormat> output;
  /// A small result for each frame, finished on the host by the step's own sink.
  std::size_t result_bytes = 0;
  /// For each lane.
  std::size_t scratch_bytes = 0;
  /// What the transform allocates for itself, such as calibration maps.
  std::size_t constant_bytes = 0;
  /// Whether its CUDA path is kernels alone, and all obey Launch::doorbell.
  bool obeys_doorbell = false;
  /// Whether the steps after it get a frame only if its result begins with a 32-bit word that is not 0.
  bool vetoes = false;
  /// If not 0, it has an output only at each so many launches, which come in order. If the stream ends
  /// between two of those, one more launch, whose place has no slot, asks for the output of the rest.
  std::uint32_t gathers = 0;
};

/// A place in a frame where a step has found something.
struct Mark {
  /// With none, it is in all of them.
  std::optional<std::uint64_t> plane;
  std::uint64_t row = 0;
  std::uint64_t column = 0;
};

/// The steps that one transform carries out: one, or several that a FusionRule has joined.
using StepGroup = std::vector<const StepConfig*>;

class TransformType : public StepType {
 public:
  Role role() const final { return Role::transform; }

  virtual bool has_cuda_path() const { return true; }
  virtual bool has_cpu_path() const { return true; }
  /// Else it only looks at them.
  virtual bool changes_frames() const { return true; }
  /// By key, a hash of what it reads from files. By default that is all their bytes.
  virtual TextMap map_hashes(const StepConfig& config) const;
  virtual Binding bind(const StepGroup& steps, const FrameFormat& input) const = 0;
  /// Turns the attributes of its input, which bind() has accepted, into those of its output.
  virtual void change_attributes(const StepConfig& /*config*/, const FrameFormat& /*input*/,
                                 TextMap& /*attributes*/) const {}
  /// The same for those that tell invalid pixels, if it has an output. By default their places stay invalid
  /// in an output of the same shape, NaN does, and other values no longer count.
  virtual void change_invalid(const StepConfig& config, const FrameFormat& output, TextMap& attributes) const;
  /// `device` is where it will run.
  virtual std::unique_ptr<Transform> make(const StepGroup& steps, const FrameFormat& input,
                                          Device& device) const = 0;
  /// Takes the results, if the binding has any, as frames.
  virtual std::unique_ptr<Sink> make_result_sink(const StepConfig& /*config*/, const StreamInfo& /*stream*/,
                                                 const StepContext& /*context*/) const {
    return nullptr;
  }
  /// What one frame's `result` says is to be marked on a picture of the step's input.
  virtual std::vector<Mark> marks(const StepConfig& /*config*/, const std::byte* /*result*/) const {
    return {};
  }
};

struct SinkNeeds {
  /// Else the planner copies frames to the host for it.
  bool reads_gpu_memory = false;
  /// Whether another process maps its frames.
  bool shareable = false;
  /// How many frames it asks to be able to hold at once.
  std::uint32_t holds = 0;
  Staging staging = Staging::never;
};

class SinkType : public StepType {
 public:
  Role role() const final { return Role::sink; }

  virtual SinkNeeds needs(const StepConfig& config) const = 0;
  virtual std::optional<RingLimit> ring_limit(const StepConfig& /*config*/,
                                              const RingRequest& /*request*/) const {
    return std::nullopt;
  }
  /// `stream` has the format of the frames in `ring`, which holds none yet. May block, as for a peer;
  /// returns null if the run is stopped first.
  virtual std::unique_ptr<Sink> make(const StepConfig& config, const StreamInfo& stream, const Ring& ring,
                                     const StepContext& context) const = 0;
};

/// Runs `work`, and turns an InputError into a problem at the step or its key. Returns whether all was well.
bool check_step(const StepConfig& step, Problems& problems, const std::function<void()>& work);

}  // namespace framewire
