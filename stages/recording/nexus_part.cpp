#include "framewire/table.h"
#include "stages/formats/hdf5/hdf5.h"
#include "stages/formats/hdf5/recorded.h"
#include "stages/formats/hdf5_writer/nexus_writer.h"
#include "stages/recording/recorded_rows.h"
#include "stages/recording/recording_part.h"

namespace framewire {
namespace {

template <class Number>
std::vector<Number> read_numbers(ArrayReader& column, Range rows) {
  std::vector<Number> numbers(rows.count);
  column.read(rows.first * sizeof(Number), std::as_writable_bytes(std::span(numbers)));
  return numbers;
}

class NexusPart final : public RecordingPart {
 public:
  NexusPart(const std::filesystem::path& path, const StreamInfo& stream, hdf5::RecordingLayout layout)
      : RecordingPart(path, stream), layout_(std::move(layout)) {}

  void create(bool overwrite, const RunControl& /*control*/) override {
    if (std::error_code error; is_other(path_, error))
      throw_bad_file(path_, "is a pipe or a device, and HDF5 needs a file; write .raw to it");
    file_ = std::make_unique<OutputFile>(path_, overwrite);
    writer_.emplace(*file_, stream_, layout_);
  }

  void take_up(const TakingUp& how, RecordedFrames& kept) override {
    file_ = OutputFile::reopen(path_);
    if (how.may_have_holes) file_->cut_to(file_->end_before_holes());
    if (how.was_committed && file_->size() > 0) writer_.emplace(*file_, stream_, layout_).survey(UINT64_MAX);
    how.on_counted(count());
    if (count() > 0) writer_->cut_to_survey();
    if (count() > 0 && how.may_have_holes) {
      writer_->survey(rows_with_numbers());
      writer_->cut_to_survey();
      how.on_counted(count());
    }
    if (count() > 0) return read_first_ids(kept, count() - take_up_last_frame());
    file_->cut_to(0);
    writer_.emplace(*file_, stream_, layout_);
  }

  void append(const FrameStamp& frame, const std::byte* data) override {
    const std::size_t kept = rows_kept_of(frame);
    writer_->append(frame, data, kept == 0 ? 0 : std::min(kept, TableView(stream_.format, data).rows()));
  }

  void add_change(const KeyChange& change) override { writer_->add_change(change); }

  void add_gaps(std::span<const ListedGap> gaps) override {
    for (const ListedGap& gap : gaps) writer_->add_gap(gap);
  }

  void commit() override {
    writer_->commit();
    file_->checkpoint();
  }

  std::vector<OutputFile*> files() const override {
    return file_ ? std::vector{file_.get()} : std::vector<OutputFile*>();
  }

  void close() override {
    closed_ = true;
    if (writer_) writer_->finish();
    RecordingPart::close();
  }

  std::uint64_t count() const override { return writer_ ? writer_->count() : 0; }

  std::vector<Range> lasting_bytes() const override {
    return {writer_->first_pixels(), writer_->first_time()};
  }

  void set_status(const RecordingStatus& status, const std::optional<FileSample>& sample) override {
    // A new file says so from its first byte.
    if (status.status == kRunning && count() == 0) {
      std::filesystem::remove(status_path(path_));
      return;
    }
    const hdf5::Skeleton skeleton = writer_ ? writer_->skeleton() : hdf5::find_skeleton(path_, stream_);
    if (skeleton.status_places.empty()) return RecordingPart::set_status(status, sample);
    hdf5::write_status(path_, skeleton, status);
    if (writer_ && !closed_) writer_->reread_head();
  }

  bool is_cut(std::uint64_t /*records*/) const override {
    return hdf5::FileHead::claimed_bytes(path_) > std::filesystem::file_size(path_);
  }

  void read_ids(RecordedFrames& frames) const override {
    if (std::error_code error; exists(path_, error)) read_first_ids(frames, UINT64_MAX);
  }

  void read_gaps(const GapVisitor& visit) const override {
    if (std::error_code error; file_size(path_, error) > 0 && !error) hdf5::read_gaps(path_, visit);
  }

  void add_last(std::span<const ListedGap> gaps, std::span<const KeyChange> changes) const override {
    const auto file = OutputFile::reopen(path_);
    hdf5::NexusWriter writer(*file, stream_, layout_);
    writer.survey(UINT64_MAX);
    if (!writer.skeleton().gaps_header) return;
    writer.cut_to_survey();
    for (const ListedGap& gap : gaps) writer.add_gap(gap);
    for (const KeyChange& change : changes) writer.add_change(change);
    writer.commit();
    file->checkpoint();
    writer.finish();
    file->close();
  }

 private:
  void read_first_ids(RecordedFrames& frames, std::uint64_t limit) const {
    const auto ids = hdf5::read(path_, hdf5::kIdsName);
    const auto bands =
        has_bands(stream_.fields) ? hdf5::read(path_, hdf5::name_in_data(kMissingBandsField)) : nullptr;
    const std::uint64_t count = std::min(element_count(ids->shape), limit);
    if (ids->dtype != DType::u64 || (bands && (bands->dtype != DType::u32 || bands->shape != ids->shape)))
      throw_bad_file(path_,
                     "cannot be taken up again, as its frame IDs are not as they were written; move it");
    for (std::uint64_t first = 0; first < count; first += hdf5::kNumbersPerChunk) {
      const Range rows{first, std::min(hdf5::kNumbersPerChunk, count - first)};
      const auto numbers = read_numbers<std::uint64_t>(*ids, rows);
      const auto missing =
          bands ? read_numbers<std::uint32_t>(*bands, rows) : std::vector<std::uint32_t>(rows.count);
      for (std::size_t i = 0; i < rows.count; ++i) add_recorded(frames, stream_, {numbers[i], 1}, missing[i]);
    }
  }

  /// Returns how many rows it has, if it is a table's and may lack some.
  std::uint64_t take_up_last_frame() {
    if (!stream_.format.is_table() || stream_.format.most_rows() == 1) return 0;
    const std::uint64_t rows = std::min(count(), stream_.format.most_rows());
    const auto ids = read_numbers<std::uint64_t>(*hdf5::read(path_, hdf5::kIdsName), {count() - rows, rows});
    last_frame_ = ids.back();
    return rows_of_last_frame_ = static_cast<std::uint64_t>(std::ranges::count(ids, last_frame_));
  }

  /// Chunks of IDs and times are made as zeros and filled in later, so their later state can be lost alone.
  std::uint64_t rows_with_numbers() const {
    std::uint64_t whole = count();
    for (const char* name : {hdf5::kIdsName, hdf5::kTimesName}) {
      // Frame 0 may have many rows.
      if (name == hdf5::kIdsName && stream_.format.is_table()) continue;
      const auto column = hdf5::read(path_, name);
      for (std::uint64_t first = 1; first < whole; first += hdf5::kNumbersPerChunk) {
        const auto numbers =
            read_numbers<std::uint64_t>(*column, {first, std::min(hdf5::kNumbersPerChunk, whole - first)});
        if (const auto zero = std::ranges::find(numbers, 0); zero != numbers.end())
          whole = first + static_cast<std::uint64_t>(zero - numbers.begin());
      }
    }
    return whole;
  }

  hdf5::RecordingLayout layout_;
  std::unique_ptr<OutputFile> file_;
  std::optional<hdf5::NexusWriter> writer_;
  bool closed_ = false;
};

}  // namespace

std::unique_ptr<RecordingPart> make_nexus_part(const std::filesystem::path& path, const StreamInfo& stream,
                                               hdf5::RecordingLayout layout) {
  return std::make_unique<NexusPart>(path, stream, std::move(layout));
}

}  // namespace framewire
