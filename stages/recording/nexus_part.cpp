#include "stages/recording/nexus_part.h"

#include "framewire/table.h"
#include "stages/formats/hdf5/hdf5.h"
#include "stages/formats/hdf5/recorded.h"
#include "stages/recording/recorded_rows.h"

namespace framewire {
namespace {

template <class Number>
std::vector<Number> read_numbers(ArrayReader& column, Range rows) {
  std::vector<Number> numbers(rows.count);
  column.read(rows.first * sizeof(Number), std::as_writable_bytes(std::span(numbers)));
  return numbers;
}

}  // namespace

void NexusPart::create_file(bool overwrite) {
  if (std::error_code error; is_other(path_, error))
    throw_bad_file(path_, "is a pipe or a device, and HDF5 needs a file; write .raw to it");
  file_ = std::make_unique<OutputFile>(path_, overwrite);
  writer_.emplace(*file_, stream_, layout_);
}

void NexusPart::take_up(const TakingUp& how, RecordedFrames& kept) {
  reopen(how.may_have_holes);
  keep_whole(how);
  if (count() > 0) read_first_ids(kept, count() - take_up_last_frame());
}

void NexusPart::reopen(bool may_have_holes) {
  file_ = OutputFile::reopen(path_);
  if (may_have_holes) file_->cut_to(file_->end_before_holes());
  hdf5::FileHead::claim_no_more(*file_);
}

void NexusPart::keep_whole(const TakingUp& how, std::uint64_t limit) {
  writer_.reset();
  if (how.was_committed && file_->size() > 0) writer_.emplace(*file_, stream_, layout_).survey(limit);
  how.on_counted(count());
  if (count() > 0) writer_->cut_to_survey();
  if (count() > 0 && how.may_have_holes) {
    writer_->survey(rows_with_numbers());
    writer_->cut_to_survey();
    how.on_counted(count());
  }
  if (count() > 0) return;
  file_->cut_to(0);
  writer_.emplace(*file_, stream_, layout_);
}

void NexusPart::append(const FrameStamp& frame, const std::byte* data) {
  const std::size_t kept = rows_kept_of(frame);
  writer_->append(frame, data, kept == 0 ? 0 : std::min(kept, TableView(stream_.format, data).rows()));
}

void NexusPart::add_gaps(std::span<const ListedGap> gaps) {
  for (const ListedGap& gap : gaps) writer_->add_gap(gap);
}

void NexusPart::commit() {
  writer_->commit();
  file_->checkpoint();
}

std::vector<OutputFile*> NexusPart::files() const {
  return file_ ? std::vector{file_.get()} : std::vector<OutputFile*>();
}

void NexusPart::close() {
  closed_ = true;
  if (writer_) writer_->finish();
  if (file_) file_->close();
}

std::vector<Range> NexusPart::lasting_bytes() const {
  return {writer_->first_pixels(), writer_->first_time()};
}

void NexusPart::set_status(const RecordingStatus& status, const std::optional<FileSample>& sample) {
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

bool NexusPart::is_cut(std::uint64_t /*records*/) const {
  return hdf5::FileHead::claimed_bytes(path_) > std::filesystem::file_size(path_);
}

void NexusPart::read_ids(RecordedFrames& frames) const {
  if (std::error_code error; exists(path_, error)) read_first_ids(frames, UINT64_MAX);
}

void NexusPart::read_gaps(const GapVisitor& visit) const {
  if (std::error_code error; file_size(path_, error) > 0 && !error) hdf5::read_gaps(path_, visit);
}

void NexusPart::add_last(std::span<const ListedGap> gaps, std::span<const KeyChange> changes) const {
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

std::uint64_t NexusPart::count_incomplete() const {
  if (!has_bands(stream_.fields)) return 0;
  const auto bands = hdf5::read(path_, hdf5::name_in_data(kMissingBandsField));
  const std::uint64_t count = bands->dtype == DType::u32 ? element_count(bands->shape) : 0;
  std::uint64_t incomplete = count;
  for (std::uint64_t first = 0; first < count; first += hdf5::kNumbersPerChunk) {
    const Range rows{first, std::min(hdf5::kNumbersPerChunk, count - first)};
    incomplete -=
        static_cast<std::uint64_t>(std::ranges::count(read_numbers<std::uint32_t>(*bands, rows), 0));
  }
  return incomplete;
}

void NexusPart::read_first_ids(RecordedFrames& frames, std::uint64_t limit) const {
  const auto ids = hdf5::read(path_, hdf5::kIdsName);
  const auto bands =
      has_bands(stream_.fields) ? hdf5::read(path_, hdf5::name_in_data(kMissingBandsField)) : nullptr;
  const std::uint64_t count = std::min(element_count(ids->shape), limit);
  if (ids->dtype != DType::u64 || (bands && (bands->dtype != DType::u32 || bands->shape != ids->shape)))
    throw_bad_file(path_, "cannot be taken up again, as its frame IDs are not as they were written; move it");
  for (std::uint64_t first = 0; first < count; first += hdf5::kNumbersPerChunk) {
    const Range rows{first, std::min(hdf5::kNumbersPerChunk, count - first)};
    const auto numbers = read_numbers<std::uint64_t>(*ids, rows);
    const auto missing =
        bands ? read_numbers<std::uint32_t>(*bands, rows) : std::vector<std::uint32_t>(rows.count);
    for (std::size_t i = 0; i < rows.count; ++i) add_recorded(frames, stream_, {numbers[i], 1}, missing[i]);
  }
}

/// Returns how many rows it has, if it is a table's and may lack some.
std::uint64_t NexusPart::take_up_last_frame() {
  if (!stream_.format.is_table() || stream_.format.most_rows() == 1) return 0;
  const std::uint64_t rows = std::min(count(), stream_.format.most_rows());
  const auto ids = read_numbers<std::uint64_t>(*hdf5::read(path_, hdf5::kIdsName), {count() - rows, rows});
  last_frame_ = ids.back();
  return rows_of_last_frame_ = static_cast<std::uint64_t>(std::ranges::count(ids, last_frame_));
}

/// Chunks of IDs and times are made as zeros and filled in later, so their later state can be lost alone.
std::uint64_t NexusPart::rows_with_numbers() const {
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

}  // namespace framewire
