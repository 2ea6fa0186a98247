#include "stages/formats/hdf5_writer/nexus_writer.h"

#include <algorithm>
#include <array>

#include "framewire/table.h"
#include "pipeline/base/core/limits.h"
#include "stages/codecs/bitshuffle.h"
#include "stages/formats/input_file.h"

namespace framewire::hdf5 {
namespace {

Skeleton begin_or_find(OutputFile& file, const StreamInfo& stream, const RecordingLayout& layout) {
  if (file.size() > 0) {
    FileHead::set_end(file);
    Skeleton found = find_skeleton(file.path(), stream);
    if (found.is_master != layout.writers.has_value())
      throw_bad_file(file.path(),
                     "was begun with other 'writers'; put those back to go on with it, or move it");
    return found;
  }
  Skeleton made = make_skeleton(stream, layout);
  file.append(std::exchange(made.bytes, {}));
  return made;
}

std::vector<std::uint64_t> growing_headers(const Skeleton& skeleton) {
  std::vector<std::uint64_t> headers;
  if (skeleton.frames_header) headers.push_back(*skeleton.frames_header);
  for (const StoredColumn& column : skeleton.columns) headers.push_back(column.header);
  for (const auto& header : {skeleton.gaps_header, skeleton.changes_header}) {
    if (header) headers.push_back(*header);
  }
  return headers;
}

}  // namespace

NexusWriter::NexusWriter(OutputFile& file, const StreamInfo& stream, const RecordingLayout& layout)
    : NexusWriter(file, stream, begin_or_find(file, stream, layout)) {}

NexusWriter::NexusWriter(OutputFile& file, const StreamInfo& stream, Skeleton skeleton)
    : file_(file),
      format_(stream.format),
      checks_chunks_(format_.is_compressed() && !stream.encoded_here),
      skeleton_(std::move(skeleton)),
      head_(file, growing_headers(skeleton_)) {
  if (skeleton_.is_master) {
    map_.emplace(file, format_.shape);
  } else if (skeleton_.frames_header) {
    frames_.emplace(file, 1 + format_.shape.size(), 1);
  }
  for (const StoredColumn& stored : skeleton_.columns)
    lists_.emplace_back(file, stored.column.cell_bytes(), stored.cells_per_chunk(),
                        stored.column.length > 0 ? 2 : 1);
  if (skeleton_.gaps_header) lists_.emplace_back(file, sizeof(GapRow), kGapsPerChunk);
  if (skeleton_.changes_header) lists_.emplace_back(file, sizeof(ChangeRow), kChangesPerChunk);
}

void NexusWriter::survey(std::uint64_t limit) {
  const std::size_t columns = skeleton_.columns.size();
  count_ = std::min(limit, head_.extent(map_ ? dataset_of(0) : 0).length);
  std::uint64_t end = 0;
  // What one dataset lacks, the others must give up too.
  for (std::uint64_t wanted = UINT64_MAX; std::exchange(wanted, count_) != count_;) {
    end = frames_ ? frames_->take_up(head_.extent(0).root, count_) : 0;
    if (frames_) count_ = frames_->chunks();
    for (std::size_t list = 0; list < columns; ++list) {
      end = std::max(end, lists_[list].take_up(head_.extent(dataset_of(list)), count_));
      count_ = lists_[list].count();
    }
  }
  // To begin anew would be to wipe frames that some tool might still rescue.
  if (count_ == 0 && head_.extent(0).length > 1 && limit == UINT64_MAX)
    throw_bad_file(file_.path(), "cannot be taken up again, as its index of frames is damaged; move it");
  for (std::size_t list = columns; list < lists_.size(); ++list)
    end = std::max(end, lists_[list].take_up(head_.extent(dataset_of(list)), UINT64_MAX));
  // Mappings that do not fit are given up, until the next commit has new ones.
  const std::uint64_t map_end =
      map_ && head_.extent(0).length == count_ ? FrameMap::end_of(file_, head_.extent(0).root) : 0;
  mapped_ = map_end > 0 ? head_.extent(0) : FileHead::Extent{0, kNoAddress};
  surveyed_end_ = std::max(end, map_end);
}

void NexusWriter::cut_to_survey() {
  if (count_ == 0) return;
  // Lengths first and entries after, the other way round from growing.
  publish(surveyed_end_);
  flush_indexes();
  file_.cut_to(surveyed_end_);
}

void NexusWriter::append(const FrameStamp& frame, const std::byte* data, std::size_t first_row) {
  const std::size_t records = format_.is_table() ? TableView(format_, data).rows() - first_row : 1;
  if (records == 0) return;
  const std::span<const std::byte> pixels = frames_ ? as_stored(frame, data) : std::span<const std::byte>();
  append_stamp(frame, 1);
  if (count_ == 0) {
    first_pixels_ = {lists_[0].last_chunk().first, sizeof frame.id};
    first_time_ = {lists_[1].last_chunk().first, sizeof frame.time_ns};
  }
  if (frames_) {
    const Range chunk{file_.append_anywhere(pixels), pixels.size()};
    frames_->add(chunk);
    if (count_ == 0) first_pixels_ = chunk;
  } else if (!map_) {
    append_stamp(frame, records - 1);
    const auto cells = TableView(format_, data).cells();
    for (std::size_t list = 0; list < skeleton_.columns.size(); ++list) {
      const StoredColumn& stored = skeleton_.columns[list];
      if (stored.in_table)
        lists_[list].append(cells[*stored.in_table].subspan(first_row * stored.column.cell_bytes()));
    }
  }
  count_ += records;
}

std::span<const std::byte> NexusWriter::as_stored(const FrameStamp& frame, const std::byte* data) {
  const std::size_t element = size_of(format_.dtype);
  const std::size_t array_bytes = format_.elements() * element;
  const std::span given(data, format_.is_compressed() ? frame.bytes : array_bytes);
  if (checks_chunks_) check_bslz4(given, element, array_bytes);
  if (format_.is_compressed() == skeleton_.compressed) return given;
  converted_.resize(format_.with(skeleton_.compressed ? Codec::bslz4 : Codec::none).bytes());
  if (skeleton_.compressed)
    return std::span(converted_).first(Bslz4Encoder(element).encode(given, converted_.data()));
  decode_bslz4(given, element, converted_);
  return converted_;
}

void NexusWriter::append_stamp(const FrameStamp& frame, std::size_t times) {
  for (std::size_t list = 0; list < skeleton_.columns.size() && !skeleton_.columns[list].in_table; ++list) {
    const StoredColumn& stored = skeleton_.columns[list];
    std::uint64_t bits = list == 0 ? frame.id : static_cast<std::uint64_t>(frame.time_ns);
    if (stored.field) bits = frame.fields[*stored.field].bits();
    if (stored.derived) bits = stored.derived(frame).as(stored.column.dtype).bits();
    for (std::size_t i = 0; i < times; ++i)
      lists_[list].append(std::as_bytes(std::span(&bits, 1)).first(stored.column.cell_bytes()));
  }
}

void NexusWriter::add_gap(const ListedGap& gap) {
  GapRow row{gap.ids.first, gap.ids.count};
  gap.reason.copy(row.reason.data(), row.reason.size());
  if (skeleton_.gaps_header) lists_[skeleton_.columns.size()].append(std::as_bytes(std::span(&row, 1)));
}

void NexusWriter::add_change(const KeyChange& change) {
  ChangeRow row{change.from_frame};
  change.key.copy(row.key.data(), row.key.size());
  change.value.copy(row.value.data(), row.value.size());
  if (skeleton_.changes_header) lists_.back().append(std::as_bytes(std::span(&row, 1)));
}

void NexusWriter::commit() {
  for (GrowingList& list : lists_) list.write_pending();
  flush_indexes();
  if (map_ && map_->is_stale(count_)) mapped_ = {count_, map_->write(count_)};
  file_.flush();
  publish(claimed_end());
}

void NexusWriter::flush_indexes() {
  if (frames_) frames_->flush();
  for (GrowingList& list : lists_) list.flush_index();
}

void NexusWriter::publish(std::uint64_t end) {
  if (frames_) head_.set_extent(0, {count_, frames_->root()});
  if (map_) head_.set_extent(0, mapped_);
  for (std::size_t list = 0; list < lists_.size(); ++list)
    head_.set_extent(dataset_of(list), lists_[list].extent());
  head_.write(end);
}

/// A reader takes the file's size, then the end that it claims, then the lengths, and fails if either has
/// outgrown the one before. So a hole keeps the size well ahead of the claim, and the claim well ahead of the
/// frames.
std::uint64_t NexusWriter::claimed_end() {
  const std::uint64_t lead = std::max<std::uint64_t>(16 * kMiB, map_ ? 0 : 2 * format_.bytes());
  if (file_.size() + lead > claimed_)
    claimed_ = file_.extend_to(file_.size() + 4 * lead) ? file_.size() + 2 * lead : file_.size();
  return claimed_;
}

void NexusWriter::finish() {
  file_.roll_back();
  if (file_.size() == 0) return;
  FileHead::set_end(file_);
  file_.checkpoint();
}

}  // namespace framewire::hdf5
