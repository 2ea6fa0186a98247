#pragma once

#include "pipeline/base/core/waker.h"
#include "pipeline/base/frame/resume_point.h"
#include "stages/formats/file_format.h"
#include "stages/formats/output_file.h"
#include "stages/formats/stamp_list.h"

namespace framewire {

/// The files that every part at `path` has, the frames first.
std::vector<std::filesystem::path> files_of_part(const std::filesystem::path& path, FileFormat format);

/// The files that hold one part of a recording. Its records are frames, or a table's rows.
class RecordingPart {
 public:
  struct TakingUp {
    /// Else nothing in it is known to be whole.
    bool was_committed = false;
    /// Whether stretches inside it may never have reached the disk.
    bool may_have_holes = false;
    /// Is told how many records are whole, before the rest is cut off. It may throw.
    std::function<void(std::uint64_t)> on_counted;
  };

  /// `stream` must outlive it.
  RecordingPart(std::filesystem::path path, const StreamInfo& stream)
      : path_(std::move(path)), stream_(stream) {}
  virtual ~RecordingPart() = default;

  virtual void create(bool overwrite, const RunControl& control) = 0;
  /// Goes on with what an earlier process has left: keeps the records that are whole, and adds their IDs to
  /// `kept`.
  virtual void take_up(const TakingUp& how, RecordedFrames& kept) = 0;
  /// A frame, or the rows of its table.
  virtual void append(const FrameStamp& frame, const std::byte* data) = 0;
  /// They are kept with the next commit.
  virtual void add_gaps(std::span<const ListedGap> /*gaps*/) {}
  /// For one whose status does not hold them.
  virtual void add_change(const KeyChange& /*change*/) {}
  virtual void commit() = 0;
  /// Those that are open.
  virtual std::vector<OutputFile*> files() const = 0;
  virtual void close() {
    for (OutputFile* file : files()) file->close();
  }
  virtual std::uint64_t count() const = 0;
  /// After the first commit: bytes that never change, of each of its files in turn, and further ones of its
  /// last.
  virtual std::vector<Range> lasting_bytes() const = 0;

  // For one with threads of its own, as in ResumableRecorder.
  virtual bool writes_ahead() const { return false; }
  /// Takes the next frame, unless it has `most` with those that it has taken.
  virtual bool write_ahead(const FrameStamp& /*frame*/, const std::byte* /*data*/, std::uint64_t /*most*/,
                           Waker& /*on_written*/) {
    return false;
  }
  virtual bool next_is_written() const { return true; }
  virtual void stop_writing() {}

  // These need no open files.
  virtual void set_status(const RecordingStatus& status, const std::optional<FileSample>& sample) {
    write_status_file(path_, stream_, status, sample);
  }
  /// For one that was closed with so many records, and is still there.
  virtual bool is_cut(std::uint64_t /*records*/) const { return false; }
  /// Adds its IDs to `frames`, if it is still there.
  virtual void read_ids(RecordedFrames& /*frames*/) const {}
  virtual void read_gaps(const GapVisitor& /*visit*/) const {}
  /// For one that is closed, and still there. They are on disk when it returns.
  virtual void add_last(std::span<const ListedGap> /*gaps*/, std::span<const KeyChange> /*changes*/) const {}

 protected:
  /// A table's last frame may lack rows, and then it comes again. If it was acknowledged it will not, so
  /// those that are there have to stay. Returns how many of this frame's rows that is.
  std::size_t rows_kept_of(const FrameStamp& frame) {
    return frame.id == last_frame_ ? std::exchange(rows_of_last_frame_, 0) : 0;
  }

  const std::filesystem::path path_;
  const StreamInfo& stream_;
  /// The frame that was being written when the last process ended, and how many of its rows the file has.
  std::uint64_t last_frame_ = 0;
  std::uint64_t rows_of_last_frame_ = 0;
};

/// A file of frames, and beside it the file of their IDs and times. `most_frames` is nothing for BigTIFF.
std::unique_ptr<RecordingPart> make_listed_part(const std::filesystem::path& path, const StreamInfo& stream,
                                                std::uint64_t number, FileFormat format,
                                                std::optional<std::uint64_t> most_frames);
/// A table as CSV, or else as JSON Lines.
std::unique_ptr<RecordingPart> make_rows_part(const std::filesystem::path& path, const StreamInfo& stream,
                                              bool is_csv);

}  // namespace framewire
