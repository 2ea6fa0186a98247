#include <fmt/core.h>

#include "framewire/keys.h"
#include "pipeline/base/core/text.h"
#include "stages/codecs/codec_steps.h"
#include "stages/fields_key.h"
#include "stages/formats/iso_time.h"
#include "stages/formats/sigmf.h"
#include "stages/formats/tiff.h"
#include "stages/recording/recording.h"
#include "stages/recording/recording_keys.h"

namespace framewire {
namespace {

namespace fs = std::filesystem;

FileFormat written_format(const StepConfig& config) {
  return format_of_extension(config.options.get<OutputPath>("path").extension());
}

/// .csv or .jsonl.
bool is_text(const StepConfig& config) {
  const std::string extension = config.options.get<OutputPath>("path").extension();
  return extension == ".csv" || extension == ".jsonl";
}

std::string dataset_of(const StepConfig& config) {
  return config.options.find<std::string>("dataset").value_or("");
}

nexus::Layout layout_of(const StepConfig& config) { return config.options.get<nexus::Layout>("layout"); }

Key layout_key() {
  std::vector<std::pair<std::string, nexus::Layout>> layouts;
  for (const auto layout : {nexus::Layout::plain, nexus::Layout::nxmx, nexus::Layout::nxtomo})
    layouts.emplace_back(name_of(layout), layout);
  return {"layout", kinds::named(std::move(layouts)),
          "In HDF5: nxmx adds what crystallography's programs need, and nxtomo what tomography's do.",
          "plain"};
}

/// Lays out an empty file, in memory, so that nothing can stand in the way of the real one.
void check_skeleton(const StepConfig& config, const FrameFormat& format) {
  const StreamInfo stream{.attributes = config.attributes, .format = format, .fields = config.fields};
  const auto application =
      blaming_key("layout", [&] { return nexus::Application::drafted(layout_of(config), stream); });
  if (!application && !config.options.given("dataset")) return;
  blaming_key(config.options.given("dataset") ? "dataset" : "layout", [&] {
    hdf5::make_skeleton({.format = {{1}}, .fields = config.fields},
                        {.dataset = dataset_of(config), .application = application});
  });
}

RecordingKind kind_of_table(const StepConfig& config, bool one_row_a_frame) {
  const bool is_csv = config.options.get<OutputPath>("path").extension() == ".csv";
  const auto make_part = [is_csv, text = is_text(config)](
                             const fs::path& path, const StreamInfo& stream,
                             std::uint64_t number) -> std::unique_ptr<RecordingPart> {
    if (text) return make_rows_part(path, stream, is_csv);
    return std::make_unique<NexusPart>(path, stream, hdf5::RecordingLayout{"", number});
  };
  return {.files_of = [](const fs::path& path) { return std::vector{path}; },
          .make_part = make_part,
          .one_record_a_frame = one_row_a_frame};
}

/// A file that is there goes on with as many writers as it began with.
std::unique_ptr<RecordingPart> make_hdf5_part(const fs::path& path, const StreamInfo& stream,
                                              hdf5::RecordingLayout layout, const Spread& spread,
                                              std::shared_ptr<WriterClocks> clocks) {
  const hdf5::Ties found = hdf5::read_ties(path);
  if (found.start_time == iso_time(stream.started_ns) ? !found.writers : !spread.has_data_files())
    return std::make_unique<NexusPart>(path, stream, std::move(layout));
  layout.writers = spread.writers;
  return std::make_unique<SpreadPart>(path, stream, layout, spread.folders_for(&stream, layout.part).value(),
                                      std::move(clocks));
}

RecordingKind kind_of_recording(const StepConfig& config,
                                const std::shared_ptr<const nexus::Application>& application = nullptr) {
  const FileFormat format = written_format(config);
  const std::optional<std::uint64_t> frames_per_file = config.options.find<std::int64_t>("frames_per_file");
  const std::string extension = config.options.get<OutputPath>("path").extension();
  const bool is_big_tiff = extension == ".btf" || extension == ".tf8";
  const Spread spread(config);
  const auto clocks = std::make_shared<WriterClocks>();
  const auto make_part = [=, dataset = dataset_of(config)](const fs::path& path, const StreamInfo& stream,
                                                           std::uint64_t number) {
    if (format == FileFormat::hdf5)
      return make_hdf5_part(path, stream, {.dataset = dataset, .part = number, .application = application},
                            spread, clocks);
    const auto most_frames = frames_per_file ? frames_per_file : stream.expected_frames;
    return make_listed_part(path, stream, number, format, is_big_tiff ? std::nullopt : most_frames);
  };
  return {
      .files_of = [format](const fs::path& path) { return files_of_part(path, format); },
      .make_part = make_part,
      .records_per_part = frames_per_file,
      .can_be_empty = format != FileFormat::tiff,
      .lists_gaps = true,
      .spread = spread,
      .master_layout = {.dataset = dataset_of(config), .writers = spread.writers, .application = application},
      .clocks = clocks,
      .watch = application ? application->gap_watch(config.name) : nullptr};
}

std::unique_ptr<Sink> make_sink_for(const StepConfig& config, const StreamInfo& stream, RecordingKind kind,
                                    RunControl& control) {
  const bool has_a_record_for_each = kind.one_record_a_frame;
  auto recording = std::make_unique<Recording>(config, stream, std::move(kind), control);
  const bool sparse = !has_a_record_for_each || (recording->is_piped() && !stream.format.is_table());
  return make_resumable_sink(config.name, std::move(recording), control,
                             {stream.first_id, config.options.get<OnError>("on_error"), sparse});
}

/// What a `path` on a step with a table is short for.
class WriteTable : public SinkType {
 public:
  std::string name() const override { return "write"; }
  std::string summary() const override { return {}; }

  std::vector<Key> keys() const override {
    return recording_keys(
        "A .jsonl, .csv or .h5 file for its table, with each row's frame, time_ns and fields. With none, "
        "only the report has figures, for all the frames that it covers.",
        false);
  }

  void check(const StepConfig& config) const override {
    if (is_text(config) || written_format(config) == FileFormat::hdf5) return;
    throw KeyError("path",
                   fmt::format("rows are written as .jsonl or .csv or .h5, not '{}'; change the extension",
                               config.options.get<OutputPath>("path").extension()));
  }

  void check_format(const StepConfig& config, const FrameFormat& format) const override {
    WriteTable::check(config);
    if (!is_text(config)) blaming_key("path", [&] { hdf5::make_skeleton({.format = format}, {}); });
  }

  std::vector<FileUse> files(const StepConfig& config, const StreamInfo* stream) const override {
    return recording_files(config, stream, kind_of_table(config, false).files_of);
  }

  bool may_write(const StepConfig& config, const fs::path& path) const override {
    return may_be_file_of(config.options.get<OutputPath>("path"), path);
  }

  SinkNeeds needs(const StepConfig& config) const override {
    return {.takes_tables = true, .codec = config.options.find<Codec>("compression").value_or(Codec::none)};
  }

  std::unique_ptr<Sink> make(const StepConfig& config, const StreamInfo& stream, const Ring& /*ring*/,
                             const StepContext& context) const override {
    const bool one_row_a_frame = stream.format.fewest_rows() == 1 && stream.format.most_rows() == 1;
    return make_sink_for(config, stream, kind_of_table(config, one_row_a_frame), context.control);
  }
};

class Write final : public WriteTable {
 public:
  std::string summary() const override {
    return "Records frames, with their IDs, times and fields: inside HDF5, and else in PATH.frames.csv. Or "
           "records a table.";
  }

  std::vector<Key> keys() const override {
    auto keys = recording_keys(
        "The file. Its extension gives the format: .npy, .raw, .tif, .h5 or .sigmf-meta; for a table .csv, "
        ".jsonl or .h5.",
        true);
    keys.push_back({"frames_per_file", kinds::integer(1),
                    "Begins a new file after so many frames. The path needs {part}."});
    keys.push_back({"dataset", kinds::text(), "In HDF5, one more name for the frames at /entry/data/data."});
    keys.push_back({"compression", codec_kind(), "In HDF5: bslz4 is bitshuffle with LZ4.", "none"});
    keys.push_back(layout_key());
    std::ranges::move(Spread::keys(), std::back_inserter(keys));
    keys.push_back(more_fields_key());
    return keys;
  }

  void check(const StepConfig& config) const override {
    const auto& path = config.options.get<OutputPath>("path");
    const FileFormat format = written_format(config);
    if (path.extension() == kSigmfArchiveExtension)
      throw KeyError("path",
                     "an archive cannot grow a frame at a time; write .sigmf-meta, and pack it afterwards");
    if (format == FileFormat::mrc ||
        (format == FileFormat::raw && path.extension() != ".raw" && !is_text(config))) {
      throw KeyError(
          "path", fmt::format("the extension '{}' is no format that framewire writes; {}", path.extension(),
                              suggestion(path.extension(),
                                         {".npy", ".raw", ".tif", ".h5", ".sigmf-meta", ".csv", ".jsonl"})));
    }
    if (config.options.given("frames_per_file") && !path.has_part()) {
      throw KeyError("frames_per_file", "the files need different names; put {part} in 'path'");
    }
    Spread(config).check(config);
    const hdf5::RecordingLayout layout{dataset_of(config)};
    const bool compresses = config.options.get<Codec>("compression") != Codec::none;
    if (format != FileFormat::hdf5 && (compresses || !layout.dataset.empty()))
      throw KeyError(compresses ? "compression" : "dataset", "is for HDF5; leave it out, or write .h5");
    if (format != FileFormat::hdf5 && layout_of(config) != nexus::Layout::plain)
      throw KeyError("layout", "is for HDF5; leave it out, or write .nxs or .h5");
    if (!layout.dataset.empty())
      blaming_key("dataset", [&] { hdf5::make_skeleton({.format = {{1}}}, layout); });
  }

  void check_format(const StepConfig& config, const FrameFormat& format) const override {
    for (const char* key : {"frames_per_file", "dataset", "folders"}) {
      if (format.is_table() && config.options.given(key))
        throw KeyError(key, "is for arrays, and this is a table; leave it out");
    }
    if (format.is_table() && Spread(config).writers > 1)
      throw KeyError("writers", "is for arrays, and this is a table; leave it out");
    if (format.is_table() && layout_of(config) != nexus::Layout::plain)
      throw KeyError("layout", "is for images, and this is a table; leave it out");
    if (format.is_table()) return WriteTable::check_format(config, format);
    check_skeleton(config, format);
    blaming_key("path", [&] {
      if (is_text(config))
        throw InputError(
            "such a file holds a table, and these are arrays; name one in 'from', such as stats.rows, or "
            "write .npy, .raw, .tif, .h5 or .sigmf-meta");
      if (written_format(config) == FileFormat::tiff) check_tiff_can_hold(format);
      if (written_format(config) == FileFormat::sigmf) check_sigmf_can_hold(format);
    });
  }

  std::vector<FileUse> files(const StepConfig& config, const StreamInfo* stream) const override {
    return is_text(config)
               ? WriteTable::files(config, stream)
               : recording_files(config, stream, kind_of_recording(config).files_of, Spread(config));
  }

  SinkNeeds needs(const StepConfig& config) const override {
    SinkNeeds needs = WriteTable::needs(config);
    const Spread spread(config);
    needs.writers = {static_cast<unsigned>(spread.writers), kMostWriters,
                     written_format(config) != FileFormat::hdf5};
    // A frame for each writer, some that wait for a slower one, and those that are on their way.
    if (spread.has_data_files())
      needs.holds = static_cast<std::uint32_t>(spread.writers + spread.writers / 2 + 4);
    return needs;
  }

  bool may_write(const StepConfig& config, const fs::path& path) const override {
    const auto& pattern = config.options.get<OutputPath>("path");
    if (format_of_extension(extension_of(path)) == FileFormat::sigmf)
      return pattern.could_be(sigmf_meta_path(path)) || pattern.could_be(sigmf_data_path(path));
    const Spread spread(config);
    if ((spread.master && spread.master->could_be(path)) ||
        (spread.has_data_files() && is_named_as_data_file(path)))
      return true;
    const bool is_list = path.native().ends_with(kStampsSuffix) || path.native().ends_with(kGapsSuffix);
    return may_be_file_of(pattern, path) ||
           (is_list && pattern.could_be(path.parent_path() / path.stem().stem()));
  }

  std::unique_ptr<Sink> make(const StepConfig& config, const StreamInfo& stream, const Ring& ring,
                             const StepContext& context) const override {
    if (stream.format.is_table()) return WriteTable::make(config, stream, ring, context);
    const auto application = nexus::Application::for_recording(layout_of(config), stream, config.name);
    return make_sink_for(config, stream, kind_of_recording(config, application), context.control);
  }
};

}  // namespace

void add_write(Registry& registry) {
  registry.add(std::make_unique<Write>());
  registry.implied.write_table = std::make_shared<WriteTable>();
}

}  // namespace framewire
