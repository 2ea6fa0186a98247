#include <fmt/core.h>

#include "pipeline/core/log.h"
#include "pipeline/core/text.h"
#include "pipeline/step/kinds.h"
#include "stages/builtin_steps.h"
#include "stages/formats/sigmf.h"
#include "stages/formats/tiff.h"
#include "stages/sinks/bookmark.h"
#include "stages/sinks/recorded_rows.h"
#include "stages/sinks/recording_keys.h"
#include "stages/sinks/recording_part.h"

namespace framewire {
namespace {

namespace fs = std::filesystem;

FileFormat written_format(const StepConfig& config) {
  return format_of_extension(config.options.get<OutputPath>("path").extension());
}

hdf5::RecordingLayout hdf5_layout(const StepConfig& config) {
  return {config.options.find<std::string>("dataset").value_or(""),
          config.options.get<std::string>("compression") == "bslz4"};
}

class FrameRecorder final : public Recorder {
 public:
  FrameRecorder(const StepConfig& config, const StreamInfo& stream, const RunControl& control)
      : path_(config.options.get<OutputPath>("path")),
        format_(written_format(config)),
        layout_(hdf5_layout(config)),
        overwrite_(config.options.get<bool>("overwrite")),
        frames_per_file_(config.options.find<std::int64_t>("frames_per_file")),
        bookmark_(path_, stream),
        control_(control),
        floor_(stream.first_id) {
    if (bookmark_.parts() > 0) take_up();
  }

  std::optional<RecordedFrames> take_recorded_before() override { return std::move(recorded_before_); }

  // Files are made at the first frame, so that a stream that never starts leaves and replaces nothing.
  void record(const FrameStamp& frame, const std::byte* data) override {
    if (!part_) open_part();
    part_->append(frame, data);
    if (frame.id == floor_ && frame.missing_bands == 0) ++floor_;
  }

  bool wants_commit() const override {
    return part_ && frames_per_file_ && part_->count() >= *frames_per_file_;
  }

  void commit() override {
    part_->commit();
    if (wants_commit()) std::exchange(part_, nullptr)->close();
  }

  void close(Status stream_status) override {
    // An empty stream is a result too, except as TIFF, which cannot be empty.
    if (parts_ == 0 && stream_status == Status::ok && format_ != FileFormat::tiff) {
      open_part();
      part_->commit();
    }
    if (part_) part_->close();
    const fs::path next = bookmark_.path_of_part(parts_);
    if (stream_status != Status::failed && (parts_ == 0 || path_.has_part()) && fs::is_regular_file(next)) {
      log::warning("'{}'{} an earlier stream's: this one had no frames for it", next.string(),
                   path_.has_part() ? " and any later parts are" : " is");
    }
  }

  void forget_stream() override {
    if (parts_ > 0) bookmark_.remove();
  }

 private:
  void make_next_part() {
    auto most_frames = frames_per_file_ ? frames_per_file_ : bookmark_.stream().expected_frames;
    if (path_.extension() == ".btf" || path_.extension() == ".tf8") most_frames.reset();
    part_ = format_ == FileFormat::hdf5 ? make_nexus_part(bookmark_, parts_, layout_)
                                        : make_listed_part(bookmark_, parts_, format_, most_frames);
    ++parts_;
  }

  void open_part() {
    make_next_part();
    part_->create(floor_, overwrite_, control_);
  }

  void take_up() {
    recorded_before_.ids.insert({floor_, std::max(bookmark_.floor(), floor_) - floor_});
    for (; parts_ + 1 < bookmark_.parts(); ++parts_) {
      if (format_ == FileFormat::hdf5) {
        read_nexus_ids(bookmark_.path_of_part(parts_), bookmark_.stream(), recorded_before_);
      } else {
        read_recorded_rows(ids_path(bookmark_.path_of_part(parts_)), bookmark_.stream(), recorded_before_);
      }
    }
    log::info("takes up the unfinished recording '{}'", bookmark_.path_of_part(parts_).string());
    make_next_part();
    part_->take_up(recorded_before_);
    floor_ = recorded_before_.ids.first_missing(floor_);
    if (!recorded_before_.incomplete.empty()) floor_ = std::min(floor_, recorded_before_.incomplete.lowest());
    if (wants_commit()) std::exchange(part_, nullptr)->close();
  }

  OutputPath path_;
  FileFormat format_;
  hdf5::RecordingLayout layout_;
  bool overwrite_;
  std::optional<std::uint64_t> frames_per_file_;
  Bookmark bookmark_;
  const RunControl& control_;
  /// Every frame below this is recorded whole.
  std::uint64_t floor_;
  RecordedFrames recorded_before_;
  std::unique_ptr<RecordingPart> part_;
  std::uint64_t parts_ = 0;
};

class Write final : public SinkType {
 public:
  std::string name() const override { return "write"; }
  std::string summary() const override {
    return "Records frames, with their IDs and times: inside HDF5, and else in PATH.frames.csv.";
  }

  std::vector<Key> keys() const override {
    auto keys = recording_keys(
        "The file. Its extension gives the format: .npy, .raw, .tif, .h5 or .sigmf-meta.", true);
    keys.push_back({"frames_per_file", kinds::integer(1),
                    "Begins a new file after so many frames. The path needs {part}."});
    keys.push_back({"dataset", kinds::text(), "In HDF5, one more name for the frames at /entry/data/data."});
    keys.push_back(
        {"compression", kinds::one_of({"none", "bslz4"}), "In HDF5: bslz4 is bitshuffle with LZ4.", "none"});
    return keys;
  }

  void check(const StepConfig& config) const override {
    const auto& path = config.options.get<OutputPath>("path");
    const FileFormat format = written_format(config);
    if (format == FileFormat::mrc || (format == FileFormat::raw && path.extension() != ".raw")) {
      throw KeyError(
          "path", fmt::format("the extension '{}' is no format that framewire writes; {}", path.extension(),
                              suggestion(path.extension(), {".npy", ".raw", ".tif", ".h5", ".sigmf-meta"})));
    }
    if (config.options.given("frames_per_file") && !path.has_part()) {
      throw KeyError("frames_per_file", "the files need different names; put {part} in 'path'");
    }
    const hdf5::RecordingLayout layout = hdf5_layout(config);
    if (format != FileFormat::hdf5 && (layout.compressed || !layout.dataset.empty()))
      throw KeyError(layout.compressed ? "compression" : "dataset",
                     "is for HDF5; leave it out, or write .h5");
    if (!layout.dataset.empty())
      blaming_key("dataset", [&] { hdf5::make_skeleton({.format = {{1}}}, layout); });
  }

  void check_format(const StepConfig& config, const FrameFormat& format) const override {
    blaming_key("path", [&] {
      if (written_format(config) == FileFormat::tiff) check_tiff_can_hold(format);
      if (written_format(config) == FileFormat::sigmf) check_sigmf_can_hold(format);
    });
  }

  std::vector<FileUse> files(const StepConfig& config, const StreamInfo* stream) const override {
    return recording_files(config, stream,
                           [&](const fs::path& path) { return files_of_part(path, written_format(config)); });
  }

  bool may_write(const StepConfig& config, const fs::path& path) const override {
    const auto& pattern = config.options.get<OutputPath>("path");
    if (format_of_extension(extension_of(path)) == FileFormat::sigmf)
      return pattern.could_be(sigmf_meta_path(path)) || pattern.could_be(sigmf_data_path(path));
    return pattern.could_be(path) || (path.string().ends_with(ids_path("").string()) &&
                                      pattern.could_be(path.parent_path() / path.stem().stem()));
  }

  SinkNeeds needs(const StepConfig& /*config*/) const override { return {}; }

  std::unique_ptr<Sink> make(const StepConfig& config, const StreamInfo& stream, const Ring& /*ring*/,
                             const StepContext& context) const override {
    return make_recording_sink(
        config, stream, std::make_unique<FrameRecorder>(config, stream, context.control), context.control);
  }
};

}  // namespace

void add_write(Registry& registry) { registry.add(std::make_unique<Write>()); }

}  // namespace framewire
