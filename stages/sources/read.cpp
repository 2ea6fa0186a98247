#include "pipeline/core/fingerprint.h"
#include "pipeline/step/filling_source.h"
#include "pipeline/step/kinds.h"
#include "stages/builtin_steps.h"
#include "stages/formats/file_list.h"
#include "stages/formats/frame_file.h"
#include "stages/sources/local_source.h"
#include "stages/sources/pipe_reader.h"
#include "stages/sources/slot_writer.h"

namespace framewire {
namespace {

constexpr std::int64_t kForEver = -1;

class Reader final : public Filler {
 public:
  /// Puts frame number `index` in host memory, or returns false.
  using ReadFrame = std::function<bool(std::uint64_t index, std::byte* frame)>;

  Reader(ReadFrame read, std::size_t frame_bytes, Device& device)
      : read_(std::move(read)), frame_bytes_(frame_bytes), device_(device) {}

  void prepare(const Ring& ring) override { writer_ = std::make_unique<SlotWriter>(ring, device_); }

  bool fill(std::uint64_t index, std::uint32_t slot) override {
    if (!read_(index, writer_->begin(slot))) return false;
    writer_->end(slot, frame_bytes_);
    return true;
  }

 private:
  ReadFrame read_;
  std::size_t frame_bytes_;
  Device& device_;
  std::unique_ptr<SlotWriter> writer_;
};

/// The same for as long as the same frames would be read, so that a new process can continue the stream.
StreamIdentity identity_of(const FrameFileSpec& spec, const StreamInfo& stream) {
  Fingerprint facts;
  for (const std::filesystem::path& file : spec.files()) facts.add_file(file);
  facts.add(spec.offset).add(spec.frames.first).add(spec.frames.end.value_or(0));
  facts.add(to_string(stream.format))
      .add(stream.first_id)
      .add(stream.expected_frames.value_or(0))
      .add(stream.name);
  for (const auto& [key, value] : stream.metadata) facts.add(key).add(value);
  if (!spec.dataset.empty()) facts.add("dataset").add(spec.dataset);
  for (const std::size_t axis : spec.axes) facts.add("axis").add(axis);
  return facts.value();
}

ValueKind loop_kind() {
  const std::string description = "true, false or a number of passes";
  return {description, [description](const Node& node) {
            try {
              return std::any(std::any_cast<bool>(kinds::boolean().parse(node)) ? kForEver : std::int64_t{1});
            } catch (const InputError&) {
              return kinds::described(kinds::integer(1, INT32_MAX), description).parse(node);
            }
          }};
}

class Read final : public LocalSourceType {
 public:
  std::string name() const override { return "read"; }
  std::string summary() const override {
    return "The frames of .npy, TIFF, HDF5, MRC, SigMF or raw files, or raw frames from a pipe.";
  }

  std::vector<Key> keys() const override {
    std::vector<Key> own{
        {"path", kinds::or_word(kinds::path(), "-", std::filesystem::path("-")),
         "A file, a glob, a folder of TIFFs, or - for standard input. Extensions give the format.", "",
         true}};
    for (Key& key : FrameFileSpec::keys()) own.push_back(std::move(key));
    own.push_back(
        {"loop", loop_kind(), "Plays the frames again: until stopped, or so many times in all.", "false"});
    return with_shared_keys(std::move(own));
  }

  std::vector<FileUse> files(const StepConfig& config, const StreamInfo* /*stream*/) const override {
    std::vector<FileUse> uses;
    for (std::filesystem::path& file : FrameFileSpec::from(config.options).files())
      uses.push_back({"path", std::move(file)});
    return uses;
  }

  TextMap attributes(const StepConfig& config) const override {
    const FrameFileSpec spec = FrameFileSpec::from(config.options);
    TextMap attributes = LocalSourceType::attributes(config);
    TextMap stated = blaming_key("path", [&] {
      const FileFormat format = spec.format_of(files_named_by(spec.path).front());
      return format == FileFormat::sigmf || format == FileFormat::hdf5 ? FrameFile(spec).attributes()
                                                                       : TextMap();
    });
    attributes.merge(stated);
    return attributes;
  }

  Supply supply(const StepConfig& config) const override {
    const auto path = config.options.get<std::filesystem::path>("path");
    if (path == "-") return Supply::only_one;
    return PipeReader::is_pipe(path) ? Supply::begins_again : Supply::plays_once;
  }

  std::optional<FrameFormat> format(const StepConfig& config) const override {
    const FrameFileSpec spec = FrameFileSpec::from(config.options);
    const bool piped = spec.is_raw() && PipeReader::is_pipe(spec.path);
    if (piped && config.options.get<std::int64_t>("loop") != 1) {
      throw KeyError("loop", "a pipe cannot be played again; save its data to a file first");
    }
    return blaming_key("path", [&] { return piped ? piped_format(spec) : FrameFile(spec).format(); });
  }

  std::unique_ptr<Source> make(const StepConfig& config, const StepContext& context) const override {
    const FrameFileSpec spec = FrameFileSpec::from(config.options);
    const auto source = [&](const FrameFormat& format, std::optional<std::uint64_t> frames,
                            Reader::ReadFrame read) {
      StreamInfo stream = stream_for(config, format, frames);
      stream.resumable = !PipeReader::is_pipe(spec.path);
      if (stream.resumable) stream.identity = identity_of(spec, stream);
      return make_filling_source(config.name, std::move(stream), config.options.find<double>("rate"),
                                 std::make_unique<Reader>(std::move(read), format.bytes(), context.device),
                                 context);
    };
    if (PipeReader::is_pipe(spec.path)) {
      const auto frames =
          spec.frames.end ? std::optional(*spec.frames.end - spec.frames.first) : std::nullopt;
      return source(piped_format(spec), frames, from_pipe(spec, context.control));
    }
    const auto file = std::make_shared<FrameFile>(spec);
    const std::int64_t passes = config.options.get<std::int64_t>("loop");
    const auto frames = passes == kForEver
                            ? std::nullopt
                            : std::optional(file->frames() * static_cast<std::uint64_t>(passes));
    return source(file->format(), frames, [file](std::uint64_t index, std::byte* frame) {
      file->read(index % file->frames(), frame);
      return true;
    });
  }
};

}  // namespace

void add_read(Registry& registry) { registry.add(std::make_unique<Read>()); }

}  // namespace framewire
