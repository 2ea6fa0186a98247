#pragma once

#include <optional>

#include "stages/formats/bitshuffle.h"
#include "stages/formats/hdf5/skeleton.h"
#include "stages/formats/hdf5_writer/chunk_index.h"
#include "stages/formats/hdf5_writer/file_head.h"
#include "stages/formats/stamp_list.h"

namespace framewire::hdf5 {

/// Grows a NeXus file a frame at a time. The file opens after every single write, so whoever reads it
/// meanwhile, or after a crash, finds the frames of the last commit. Its owner checkpoints and closes it.
class NexusWriter {
 public:
  /// For a `file` that is not empty it pays `layout` no heed, and the next two calls must follow.
  NexusWriter(OutputFile& file, const StreamInfo& stream, const RecordingLayout& layout);

  /// Finds how many whole frames the file has, up to `limit`, and changes nothing.
  void survey(std::uint64_t limit);
  /// Drops the rest. With no frames it drops nothing, and the writer can only add gaps.
  void cut_to_survey();

  void append(const FrameStamp& frame, const std::byte* data);
  /// Does nothing in a file that an earlier release began.
  void add_gap(const ListedGap& gap);
  void commit();
  /// Goes back to the file's last checkpoint, and makes it claim exactly what it holds.
  void finish();

  const Skeleton& skeleton() const { return skeleton_; }
  void reread_head() { head_.reread(); }
  std::uint64_t count() const { return count_; }
  /// Bytes that never change: the first frame's, and its time's. For a file that began empty.
  Range first_pixels() const { return first_pixels_; }
  Range first_time() const { return first_time_; }

 private:
  /// A dataset with a number for each frame.
  struct Column {
    ChunkIndex index;
    std::size_t number_bytes;
    /// The latest numbers, which belong in the last chunk and are not yet written.
    std::vector<std::byte> pending{};
  };

  NexusWriter(OutputFile& file, const StreamInfo& stream, Skeleton skeleton);

  /// Returns where they end.
  std::uint64_t survey_gaps();
  void flush_indexes();
  void write_pending(Column& column);
  void publish(std::uint64_t end);
  std::uint64_t claimed_end();

  OutputFile& file_;
  Skeleton skeleton_;
  std::size_t frame_bytes_;
  std::optional<Bslz4Encoder> encoder_;
  FileHead head_;
  ChunkIndex frames_;
  std::vector<Column> columns_;
  std::uint64_t count_ = 0;
  ChunkIndex gaps_;
  std::uint64_t gap_count_ = 0;
  std::uint64_t surveyed_end_ = 0;
  std::uint64_t claimed_ = 0;
  Range first_pixels_;
  Range first_time_;
};

}  // namespace framewire::hdf5
