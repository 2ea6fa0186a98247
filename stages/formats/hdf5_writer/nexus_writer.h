#pragma once

#include <optional>

#include "stages/formats/hdf5/skeleton.h"
#include "stages/formats/hdf5_writer/frame_map.h"
#include "stages/formats/hdf5_writer/growing_list.h"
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

  /// For a master: its frames from `first` on are in these files in turn.
  void deal(std::uint64_t first, std::vector<std::string> names) {
    map_.value().deal(first, std::move(names));
  }
  /// A frame, or the rows of its table from `first_row` on. A master takes only the stamp.
  void append(const FrameStamp& frame, const std::byte* data, std::size_t first_row = 0);
  // These two do nothing in a file that an earlier release began.
  void add_gap(const ListedGap& gap);
  void add_change(const KeyChange& change);
  void commit();
  /// Goes back to the file's last checkpoint, and makes it claim exactly what it holds.
  void finish();

  const Skeleton& skeleton() const { return skeleton_; }
  void reread_head() { head_.reread(); }
  /// Of frames, or of a table's rows.
  std::uint64_t count() const { return count_; }
  /// Bytes that never change: the first frame's, or a table's first ID, and its time's. For a file that began
  /// empty.
  Range first_pixels() const { return first_pixels_; }
  Range first_time() const { return first_time_; }

 private:
  NexusWriter(OutputFile& file, const StreamInfo& stream, Skeleton skeleton);
  /// Which of the head's datasets that is.
  std::size_t dataset_of(std::size_t list) const { return list + (skeleton_.frames_header ? 1 : 0); }
  std::span<const std::byte> as_stored(const FrameStamp& frame, const std::byte* data);
  void append_stamp(const FrameStamp& frame, std::size_t times);
  void flush_indexes();
  void publish(std::uint64_t end);
  std::uint64_t claimed_end();

  OutputFile& file_;
  FrameFormat format_;
  /// A file's or a peer's may be damaged, and other readers of this file trust their lengths.
  bool checks_chunks_;
  Skeleton skeleton_;
  FileHead head_;
  std::optional<ChunkIndex> frames_;
  /// A master has these in its place.
  std::optional<FrameMap> map_;
  FileHead::Extent mapped_{0, kNoAddress};
  /// The skeleton's columns, then its gaps and its changes if it has those.
  std::vector<GrowingList> lists_;
  std::uint64_t count_ = 0;
  /// For a file that was begun with another `compression`.
  std::vector<std::byte> converted_;
  std::uint64_t surveyed_end_ = 0;
  std::uint64_t claimed_ = 0;
  Range first_pixels_;
  Range first_time_;
};

}  // namespace framewire::hdf5
