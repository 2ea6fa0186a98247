#include "stages/formats/hdf5_writer/nexus_writer.h"

#include <algorithm>
#include <array>

#include "pipeline/core/limits.h"
#include "stages/formats/input_file.h"

namespace framewire::hdf5 {
namespace {

/// Of a frame's ID, time and missing bands.
constexpr std::array<std::size_t, 3> kNumberBytes{8, 8, 4};

Skeleton begin_or_find(OutputFile& file, const StreamInfo& stream, const RecordingLayout& layout) {
  if (file.size() > 0) {
    FileHead::set_end(file);
    Skeleton found = find_skeleton(file.path());
    if (found.headers.size() != (stream.attributes.contains(kBandsAttribute) ? 4 : 3))
      throw_bad_file(file.path(), "cannot be taken up again, as its datasets are not this stream's; move it");
    return found;
  }
  Skeleton made = make_skeleton(stream, layout);
  file.append(std::exchange(made.bytes, {}));
  return made;
}

/// The gaps' header comes last.
std::vector<std::uint64_t> growing_headers(const Skeleton& skeleton) {
  std::vector<std::uint64_t> headers = skeleton.headers;
  if (skeleton.gaps_header) headers.push_back(*skeleton.gaps_header);
  return headers;
}

}  // namespace

NexusWriter::NexusWriter(OutputFile& file, const StreamInfo& stream, const RecordingLayout& layout)
    : NexusWriter(file, stream, begin_or_find(file, stream, layout)) {}

NexusWriter::NexusWriter(OutputFile& file, const StreamInfo& stream, Skeleton skeleton)
    : file_(file),
      skeleton_(std::move(skeleton)),
      frame_bytes_(stream.format.bytes()),
      head_(file, growing_headers(skeleton_)),
      frames_(file, 1 + stream.format.shape.size(), 1),
      gaps_(file, 1, kGapsPerChunk) {
  if (skeleton_.compressed) encoder_.emplace(size_of(stream.format.dtype));
  for (std::size_t i = 0; i + 1 < skeleton_.headers.size(); ++i)
    columns_.push_back({ChunkIndex(file, 1, kNumbersPerChunk), kNumberBytes.at(i)});
}

void NexusWriter::survey(std::uint64_t limit) {
  count_ = std::min(limit, head_.extent(0).length);
  for (std::size_t i = 0; i < columns_.size(); ++i) count_ = std::min(count_, head_.extent(1 + i).length);
  std::uint64_t end = 0;
  // What one dataset lacks, the others must give up too.
  for (std::uint64_t wanted = UINT64_MAX; std::exchange(wanted, count_) != count_;) {
    end = frames_.take_up(head_.extent(0).root, count_);
    count_ = frames_.chunks();
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      ChunkIndex& index = columns_[i].index;
      end = std::max(end, index.take_up(head_.extent(1 + i).root,
                                        round_up(count_, kNumbersPerChunk) / kNumbersPerChunk));
      count_ = std::min(count_, index.chunks() * kNumbersPerChunk);
    }
  }
  // To begin anew would be to wipe frames that some tool might still rescue.
  if (count_ == 0 && head_.extent(0).length > 1 && limit == UINT64_MAX)
    throw_bad_file(file_.path(), "cannot be taken up again, as its index of frames is damaged; move it");
  surveyed_end_ = std::max(end, survey_gaps());
}

std::uint64_t NexusWriter::survey_gaps() {
  if (!skeleton_.gaps_header) return 0;
  const FileHead::Extent extent = head_.extent(skeleton_.headers.size());
  const std::uint64_t end =
      gaps_.take_up(extent.root, round_up(extent.length, kGapsPerChunk) / kGapsPerChunk);
  gap_count_ = std::min(extent.length, gaps_.chunks() * kGapsPerChunk);
  return end;
}

void NexusWriter::cut_to_survey() {
  if (count_ == 0) return;
  // Lengths first and entries after, the other way round from growing.
  publish(surveyed_end_);
  flush_indexes();
  file_.cut_to(surveyed_end_);
}

void NexusWriter::append(const FrameStamp& frame, const std::byte* data) {
  const std::array<std::uint64_t, 3> numbers{frame.id, static_cast<std::uint64_t>(frame.time_ns),
                                             frame.missing_bands};
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    Column& column = columns_[i];
    if (count_ % kNumbersPerChunk == 0) {
      write_pending(column);
      const Range chunk{file_.size(), kNumbersPerChunk * column.number_bytes};
      file_.append(std::vector<std::byte>(chunk.count));
      column.index.add(chunk);
    }
    const auto bytes = std::as_bytes(std::span(numbers)).subspan(8 * i, column.number_bytes);
    column.pending.insert(column.pending.end(), bytes.begin(), bytes.end());
  }
  const std::uint64_t start = file_.size();
  if (encoder_) {
    for (const auto piece : encoder_->encode({data, frame_bytes_})) file_.append(piece);
  } else {
    file_.append({data, frame_bytes_});
  }
  frames_.add({start, file_.size() - start});
  if (count_++ > 0) return;
  first_pixels_ = frames_.last_chunk();
  first_time_ = {columns_[1].index.last_chunk().first, kNumberBytes[1]};
}

void NexusWriter::add_gap(const ListedGap& gap) {
  if (!skeleton_.gaps_header) return;
  if (gap_count_ % kGapsPerChunk == 0) {
    const Range chunk{file_.size(), kGapsPerChunk * sizeof(GapRow)};
    file_.append(std::vector<std::byte>(chunk.count));
    gaps_.add(chunk);
  }
  GapRow row{gap.ids.first, gap.ids.count};
  gap.reason.copy(row.reason.data(), row.reason.size());
  file_.write_at(gaps_.last_chunk().first + gap_count_++ % kGapsPerChunk * sizeof row,
                 std::as_bytes(std::span(&row, 1)));
}

void NexusWriter::write_pending(Column& column) {
  if (column.pending.empty()) return;
  const std::uint64_t filled = ((count_ - 1) % kNumbersPerChunk + 1) * column.number_bytes;
  file_.write_at(column.index.last_chunk().first + filled - column.pending.size(), column.pending);
  column.pending.clear();
}

void NexusWriter::commit() {
  for (Column& column : columns_) write_pending(column);
  flush_indexes();
  file_.flush();
  publish(claimed_end());
}

void NexusWriter::flush_indexes() {
  frames_.flush();
  gaps_.flush();
  for (Column& column : columns_) column.index.flush();
}

void NexusWriter::publish(std::uint64_t end) {
  head_.set_extent(0, {count_, frames_.root()});
  for (std::size_t i = 0; i < columns_.size(); ++i)
    head_.set_extent(1 + i, {count_, columns_[i].index.root()});
  if (skeleton_.gaps_header) head_.set_extent(skeleton_.headers.size(), {gap_count_, gaps_.root()});
  head_.write(end);
}

/// A reader takes the file's size, then the end that it claims, then the lengths, and fails if either has
/// outgrown the one before. So a hole keeps the size well ahead of the claim, and the claim well ahead of the
/// frames.
std::uint64_t NexusWriter::claimed_end() {
  const std::uint64_t lead = std::max<std::uint64_t>(16 * kMiB, 2 * frame_bytes_);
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
