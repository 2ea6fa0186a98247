#include <fmt/core.h>

#include "pipeline/core/text.h"
#include "pipeline/step/kinds.h"
#include "stages/builtin_steps.h"
#include "stages/formats/sigmf.h"
#include "stages/formats/tiff.h"
#include "stages/sinks/recording.h"
#include "stages/sinks/recording_keys.h"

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

RecordingKind kind_of_recording(const StepConfig& config) {
  const FileFormat format = written_format(config);
  const std::optional<std::uint64_t> frames_per_file = config.options.find<std::int64_t>("frames_per_file");
  const std::string extension = config.options.get<OutputPath>("path").extension();
  const bool is_big_tiff = extension == ".btf" || extension == ".tf8";
  const auto make_part = [=, layout = hdf5_layout(config)](const fs::path& path, const StreamInfo& stream,
                                                           std::uint64_t number) {
    if (format == FileFormat::hdf5)
      return make_nexus_part(path, stream, {layout.dataset, layout.compressed, number});
    const auto most_frames = frames_per_file ? frames_per_file : stream.expected_frames;
    return make_listed_part(path, stream, number, format, is_big_tiff ? std::nullopt : most_frames);
  };
  return {.files_of = [format](const fs::path& path) { return files_of_part(path, format); },
          .make_part = make_part,
          .records_per_part = frames_per_file,
          .can_be_empty = format != FileFormat::tiff,
          .lists_gaps = true};
}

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
    if (path.extension() == kSigmfArchiveExtension)
      throw KeyError("path",
                     "an archive cannot grow a frame at a time; write .sigmf-meta, and pack it afterwards");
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
    return recording_files(config, stream, kind_of_recording(config).files_of);
  }

  bool may_write(const StepConfig& config, const fs::path& path) const override {
    const auto& pattern = config.options.get<OutputPath>("path");
    if (format_of_extension(extension_of(path)) == FileFormat::sigmf)
      return pattern.could_be(sigmf_meta_path(path)) || pattern.could_be(sigmf_data_path(path));
    const bool is_list = path.native().ends_with(kStampsSuffix) || path.native().ends_with(kGapsSuffix);
    return may_be_file_of(pattern, path) ||
           (is_list && pattern.could_be(path.parent_path() / path.stem().stem()));
  }

  SinkNeeds needs(const StepConfig& /*config*/) const override { return {}; }

  std::unique_ptr<Sink> make(const StepConfig& config, const StreamInfo& stream, const Ring& /*ring*/,
                             const StepContext& context) const override {
    auto recording = std::make_unique<Recording>(config, stream, kind_of_recording(config), context.control);
    const bool sparse = recording->is_piped();
    return make_recording_sink(config, stream, std::move(recording), context.control, sparse);
  }
};

}  // namespace

void add_write(Registry& registry) { registry.add(std::make_unique<Write>()); }

}  // namespace framewire
