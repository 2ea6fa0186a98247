// A step that works on frames.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "framewire/launch.h"
#include "framewire/step.h"
#include "framewire/table.h"

namespace framewire {

/// A value that later steps take as STEP.NAME.
struct NamedOutput {
  std::string name;
  /// An array or a table.
  FrameFormat format;
};

/// What a transform makes of one input format, and the memory that it needs for that.
struct Binding {
  /// With none, the input passes on unchanged.
  std::optional<FrameFormat> output{};
  std::vector<NamedOutput> outputs{};
  /// Numbers for each frame, which later steps can name as fields: STEP.NAME.
  std::vector<Field> figures{};
  /// If not 0, the device leaves so much for each frame, and the step's finisher makes of that the named
  /// outputs, the figures and any veto. A GPU has no other way to the last two.
  std::size_t result_bytes = 0;
  /// For each lane.
  std::size_t scratch_bytes = 0;
  /// What the transform allocates for itself, such as calibration maps.
  std::size_t constant_bytes = 0;
  /// Whether its CUDA path is kernels alone, and all obey Launch::doorbell.
  bool obeys_doorbell = false;
  /// Launches come one at a time and in the frames' order, but a GPU may overlap their work. This keeps it
  /// from that, for a step that carries state from one frame to the next.
  bool ordered = false;
  /// Whether several threads may launch it at once on the CPU, in any order.
  bool reentrant = false;
  /// Whether it decides, by Launch::passes, which frames the steps after it get.
  bool vetoes = false;
  /// If not 0, it has one output for up to so many launches, and Launch::passes tells it when. If the stream
  /// ends before then, one more launch, whose place has no slot, asks for the output of the rest.
  std::uint32_t gathers = 0;
  /// On a GPU, so many waiting frames may come in one Transform::launch_together().
  std::uint32_t together = 1;
};

class Transform {
 public:
  virtual ~Transform() = default;
  /// Once, before any launch, for a step that needs to know its rings. `output` is null if it has none.
  virtual void prepare(const StreamInfo& /*stream*/, const Ring& /*input*/, const Ring* /*output*/) {}
  /// On a GPU, queues the work and returns; it may not allocate or synchronise. On the CPU, does the work.
  virtual void launch(const Launch& launch) = 0;
  /// On a GPU, for frames that were waiting. They have one stream.
  virtual void launch_together(std::span<const Launch> launches) {
    for (const Launch& one : launches) launch(one);
  }
  /// On the host, when the GPU has done a launch and before its frame goes on. It must be over within
  /// microseconds. It may set Launch::output_bytes, or throw to fail the frame.
  virtual void complete(const Launch& /*launch*/) {}
  /// Between two frames, when live keys of `config` have changed. Unless it returns true, it is made anew,
  /// with no prepare().
  virtual bool take_keys(const StepConfig& /*config*/) { return false; }
  /// For its first step, once no launch is under way.
  virtual void describe(StepReport& /*report*/) const {}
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
  enum class Reads : std::uint8_t {
    /// Decoded if need be, and in the memory of the device that it runs on.
    arrays,
    /// As `arrays`, but it runs on the CPU with its operands on the GPU, and waits for its own work there.
    gpu_arrays_from_the_host,
    tables,
    /// Whichever of the two it is given, on the CPU.
    arrays_or_tables,
    /// Its launches look only at the stamp, and are over within microseconds.
    fields,
  };

  Role role() const final { return Role::transform; }
  virtual bool has_cuda_path() const { return true; }
  virtual bool has_cpu_path() const { return true; }
  virtual Reads reads(const StepConfig& /*config*/) const { return Reads::arrays; }
  /// Else it only looks at them.
  virtual bool changes_frames() const { return true; }
  /// Which of Binding::outputs is its table, if any. The step then has the keys for writing that to a file.
  virtual std::string table() const { return {}; }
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
  /// For a binding with `result_bytes`: what runs on the CPU for each frame in turn, with that result as its
  /// input.
  virtual std::unique_ptr<Transform> make_finisher(const StepConfig& /*config*/) const { return nullptr; }
  /// What one frame's table says is to be marked on a picture of the step's input. By default that is each
  /// row's `row` and `column`, and `plane` if it has that.
  virtual std::vector<Mark> marks(const StepConfig& config, const TableView& table) const;
  /// Puts what it uses in place of its input's `attributes`, such as its own geometry, so that pictures of
  /// that input agree with its results. It is asked once, as the stream begins.
  virtual void calibrate_pictures(const StepConfig& /*config*/, TextMap& /*attributes*/) const {}
};

}  // namespace framewire
