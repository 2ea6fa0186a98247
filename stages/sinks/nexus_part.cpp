#include "stages/formats/hdf5/hdf5.h"
#include "stages/formats/hdf5_writer/nexus_writer.h"
#include "stages/sinks/recorded_rows.h"
#include "stages/sinks/recording_part.h"

namespace framewire {
namespace {

class NexusPart final : public RecordingPart {
 public:
  NexusPart(Bookmark& bookmark, std::uint64_t number, hdf5::RecordingLayout layout)
      : bookmark_(bookmark),
        number_(number),
        path_(bookmark.path_of_part(number)),
        layout_(std::move(layout)) {}

  void create(std::uint64_t floor, bool overwrite, const RunControl& /*control*/) override {
    if (std::error_code error; is_other(path_, error))
      throw_bad_file(path_, "is a pipe or a device, and HDF5 needs a file; write .raw to it");
    bookmark_.claim(number_, floor, {path_}, overwrite);
    file_ = std::make_unique<OutputFile>(path_, overwrite);
    writer_.emplace(*file_, bookmark_.stream(), layout_);
  }

  void take_up(RecordedFrames& kept) override {
    file_ = OutputFile::reopen(path_);
    bookmark_.verify(0, *file_);
    bookmark_.verify(1, *file_);
    if (bookmark_.vouched() && file_->size() > 0) writer_.emplace(*file_, bookmark_.stream(), layout_);
    is_new_ = count() == 0;
    if (!is_new_) return read_nexus_ids(path_, bookmark_.stream(), kept);
    file_->cut_to(0);
    bookmark_.claim(number_, bookmark_.floor(), {path_}, true);
    writer_.emplace(*file_, bookmark_.stream(), layout_);
  }

  void append(const FrameStamp& frame, const std::byte* data) override { writer_->append(frame, data); }

  void commit() override {
    writer_->commit();
    if (std::exchange(is_new_, false) && count() > 0)
      bookmark_.vouch({{file_.get(), writer_->first_pixels()}, {file_.get(), writer_->first_time()}});
    file_->checkpoint();
  }

  void close() override {
    if (writer_) writer_->finish();
    if (file_) file_->close();
  }

  std::uint64_t count() const override { return writer_ ? writer_->count() : 0; }

 private:
  Bookmark& bookmark_;
  std::uint64_t number_;
  std::filesystem::path path_;
  hdf5::RecordingLayout layout_;
  std::unique_ptr<OutputFile> file_;
  std::optional<hdf5::NexusWriter> writer_;
  /// Until its first commit.
  bool is_new_ = true;
};

template <class Number>
std::vector<Number> read_numbers(ArrayReader& column, Range rows) {
  std::vector<Number> numbers(rows.count);
  column.read(rows.first * sizeof(Number), std::as_writable_bytes(std::span(numbers)));
  return numbers;
}

}  // namespace

std::unique_ptr<RecordingPart> make_nexus_part(Bookmark& bookmark, std::uint64_t number,
                                               hdf5::RecordingLayout layout) {
  return std::make_unique<NexusPart>(bookmark, number, std::move(layout));
}

void read_nexus_ids(const std::filesystem::path& path, const StreamInfo& stream, RecordedFrames& frames) {
  if (std::error_code error; !exists(path, error)) return;
  const auto ids = hdf5::read(path, hdf5::kIdsName);
  const auto bands =
      stream.attributes.contains(kBandsAttribute) ? hdf5::read(path, hdf5::kMissingBandsName) : nullptr;
  const std::uint64_t count = element_count(ids->shape);
  if (ids->dtype != DType::u64 || (bands && (bands->dtype != DType::u32 || bands->shape != ids->shape)))
    throw_bad_file(path, "cannot be taken up again, as its frame IDs are not as they were written; move it");
  for (std::uint64_t first = 0; first < count; first += hdf5::kNumbersPerChunk) {
    const Range rows{first, std::min(hdf5::kNumbersPerChunk, count - first)};
    const auto numbers = read_numbers<std::uint64_t>(*ids, rows);
    const auto missing =
        bands ? read_numbers<std::uint32_t>(*bands, rows) : std::vector<std::uint32_t>(rows.count);
    for (std::size_t i = 0; i < rows.count; ++i) add_recorded(frames, stream, numbers[i], missing[i] != 0);
  }
}

}  // namespace framewire
