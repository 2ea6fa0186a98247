#include <fmt/core.h>

#include "pipeline/core/log.h"
#include "pipeline/core/text.h"
#include "pipeline/step/kinds.h"
#include "pipeline/step/recording_sink.h"
#include "stages/builtin_steps.h"
#include "stages/formats/npy.h"
#include "stages/formats/tiff.h"
#include "stages/sinks/output_path.h"

namespace framewire {
namespace {

namespace fs = std::filesystem;

bool is_tiff(const OutputPath& path) { return path.extension() == ".tif" || path.extension() == ".tiff"; }
fs::path ids_path(const fs::path& frames_path) { return frames_path.string() + ".frames.csv"; }

/// A file of frames, and beside it the file of their IDs and times.
class Part {
 public:
  Part(const fs::path& path, bool overwrite, const RunControl& control)
      : frames_(path, overwrite, &control), overwrite_(overwrite) {}

  void begin(const OutputPath& path, const FrameFormat& format,
             std::optional<std::uint64_t> expected_frames) {
    ids_ = std::make_unique<OutputFile>(ids_path(frames_.path()), overwrite_);
    ids_->append("frame,time_ns\n");
    if (is_tiff(path)) {
      writer_ = write_tiff(frames_, format, expected_frames);
    } else {
      writer_ = path.extension() == ".npy" ? write_npy(frames_, format) : write_raw(frames_, format);
    }
  }

  void append(const FrameStamp& frame, const std::byte* data) {
    writer_->append(data);
    pending_ids_ += fmt::format("{},{}\n", frame.id, frame.time_ns);
    ++count_;
  }

  /// The frames go first: an ID on disk promises that its frame is there.
  void commit() {
    writer_->complete();
    frames_.flush();
    ids_->append(std::exchange(pending_ids_, {}));
    ids_->flush();
    frames_.checkpoint();
    ids_->checkpoint();
  }

  void close() {
    writer_.reset();
    frames_.close();
    if (ids_) ids_->close();
  }

  std::uint64_t count() const { return count_; }

 private:
  OutputFile frames_;
  bool overwrite_;
  std::unique_ptr<OutputFile> ids_;
  std::unique_ptr<ArrayWriter> writer_;
  std::string pending_ids_;
  std::uint64_t count_ = 0;
};

class FrameRecorder final : public Recorder {
 public:
  FrameRecorder(const StepConfig& config, StreamInfo stream, const RunControl& control)
      : path_(config.options.get<OutputPath>("path")),
        overwrite_(config.options.get<bool>("overwrite")),
        frames_per_file_(config.options.find<std::int64_t>("frames_per_file")),
        stream_(std::move(stream)),
        control_(control) {}

  // Files are made at the first frame, so that a stream that never starts leaves and replaces nothing.
  void record(const FrameStamp& frame, const std::byte* data) override {
    if (!part_) open_part();
    part_->append(frame, data);
  }

  bool wants_commit() const override { return part_ && part_->count() == frames_per_file_; }

  void commit() override {
    part_->commit();
    if (wants_commit()) std::exchange(part_, nullptr)->close();
  }

  void close(Status stream_status) override {
    // An empty stream is a result too, except as TIFF, which cannot be empty.
    if (parts_ == 0 && stream_status == Status::ok && !is_tiff(path_)) {
      open_part();
      part_->commit();
    }
    if (part_) part_->close();
    const fs::path next = path_.resolve(&stream_, parts_).value_or("");
    if (stream_status != Status::failed && (parts_ == 0 || path_.has_part()) && fs::is_regular_file(next)) {
      log::warning("'{}'{} an earlier stream's: this one had no frames for it", next.string(),
                   path_.has_part() ? " and any later parts are" : " is");
    }
  }

 private:
  void open_part() {
    part_ = std::make_unique<Part>(path_.resolve(&stream_, parts_++).value_or(""), overwrite_, control_);
    part_->begin(path_, stream_.format, frames_per_file_ ? frames_per_file_ : stream_.expected_frames);
  }

  OutputPath path_;
  bool overwrite_;
  std::optional<std::uint64_t> frames_per_file_;
  StreamInfo stream_;
  const RunControl& control_;
  std::unique_ptr<Part> part_;
  std::uint64_t parts_ = 0;
};

class Write final : public SinkType {
 public:
  std::string name() const override { return "write"; }
  std::string summary() const override {
    return "Records frames, with their IDs and times in PATH.frames.csv.";
  }

  std::vector<Key> keys() const override {
    return {output_path_key("The file. Its extension gives the format: .npy, .raw or .tif.", true),
            overwrite_key(),
            {"frames_per_file", kinds::integer(1),
             "Begins a new file after so many frames. The path needs {part}."}};
  }

  void check(const StepConfig& config) const override {
    const auto& path = config.options.get<OutputPath>("path");
    if (path.extension() != ".npy" && path.extension() != ".raw" && !is_tiff(path)) {
      throw KeyError(
          "path", fmt::format("the extension '{}' is no format that framewire writes; {}", path.extension(),
                              suggestion(path.extension(), {".npy", ".raw", ".tif"})));
    }
    if (config.options.given("frames_per_file") && !path.has_part()) {
      throw KeyError("frames_per_file", "the files need different names; put {part} in 'path'");
    }
  }

  void check_format(const StepConfig& config, const FrameFormat& format) const override {
    if (is_tiff(config.options.get<OutputPath>("path")))
      blaming_key("path", [&] { check_tiff_can_hold(format); });
  }

  std::vector<FileUse> files(const StepConfig& config, const StreamInfo* stream) const override {
    const auto& pattern = config.options.get<OutputPath>("path");
    std::vector<FileUse> files;
    for (const fs::path& path : blaming_key("path", [&] { return pattern.first_and_existing(stream); })) {
      files.push_back(output_use(config, path));
      files.push_back(output_use(config, ids_path(path)));
    }
    return files;
  }

  bool may_write(const StepConfig& config, const fs::path& path) const override {
    const auto& pattern = config.options.get<OutputPath>("path");
    return pattern.could_be(path) || (path.string().ends_with(ids_path("").string()) &&
                                      pattern.could_be(path.parent_path() / path.stem().stem()));
  }

  SinkNeeds needs(const StepConfig& /*config*/) const override { return {}; }

  std::unique_ptr<Sink> make(const StepConfig& config, const StreamInfo& stream, const Ring& /*ring*/,
                             const StepContext& context) const override {
    return make_recording_sink(config.name, std::make_unique<FrameRecorder>(config, stream, context.control),
                               context.control);
  }
};

}  // namespace

void add_write(Registry& registry) { registry.add(std::make_unique<Write>()); }

}  // namespace framewire
