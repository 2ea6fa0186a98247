#pragma once

#include <deque>
#include <mutex>
#include <set>

#include "pipeline/base/core/run_control.h"
#include "pipeline/engine/step/recording_sink.h"
#include "stages/recording/journal.h"
#include "stages/recording/parts_master.h"
#include "stages/recording/pending_gaps.h"
#include "stages/recording/recording_lock.h"
#include "stages/recording/recording_part.h"
#include "stages/recording/recording_place.h"
#include "stages/recording/spread_part.h"

namespace framewire {

/// What is particular to one kind of recording.
struct RecordingKind {
  FilesOfPart files_of;
  std::function<std::unique_ptr<RecordingPart>(const std::filesystem::path&, const StreamInfo&,
                                               std::uint64_t number)>
      make_part;
  std::optional<std::uint64_t> records_per_part{};
  bool can_be_empty = true;
  /// Else a frame may have any number of records.
  bool one_record_a_frame = true;
  bool lists_gaps = false;
  Spread spread{};
  /// Of the parts' master.
  hdf5::RecordingLayout master_layout{};
  /// Those that its parts' writers keep.
  std::shared_ptr<const WriterClocks> clocks{};
  /// Is shown each frame that is recorded, unless it is null.
  std::function<void(const FrameStamp&)> watch{};
};

/// One stream's files of frames or rows, from taking them up to giving them their status and final names.
class Recording final : public ResumableRecorder {
 public:
  /// `config` has the keys of recording_keys(). Throws if another process is recording there.
  Recording(const StepConfig& config, const StreamInfo& stream, RecordingKind kind,
            const RunControl& control);

  /// Whether it goes to a pipe or a device, and so keeps nothing.
  bool is_piped() const { return !lock_; }

  RecordedFrames take_recorded_before() override { return std::move(recorded_before_); }
  void check_earlier(std::uint64_t completed) override;
  void note_drop(Range ids, const std::string& reason) override;
  void note_gap(Range ids, const std::string& reason) override;
  void record(const FrameStamp& frame, const std::byte* data) override;
  void note_change(const KeyChange& change) override;
  bool wants_commit() const override;
  void commit() override;
  void close(Status stream_status) override;
  void conclude(const StreamEnd& end) override;
  void forget_stream() override;
  std::vector<StepReport::Output> outputs() const override;

  bool writes_ahead() const override {
    return kind_.spread.has_data_files() || (part_ && part_->writes_ahead());
  }
  bool write_ahead(const FrameStamp& frame, const std::byte* data, bool is_next, Waker& on_written) override;
  bool next_is_written() const override { return part_->next_is_written(); }
  void stop_writing() override;
  double writer_seconds() const override;

 private:
  const StreamInfo& stream() const { return place_->stream(); }
  std::unique_ptr<RecordingPart> make_part(std::uint64_t number) const {
    return kind_.make_part(place_->real_part(number), stream(), number);
  }
  std::uint64_t full_parts() const {
    return bookmark_.parts - (bookmark_.parts > 0 && !bookmark_.last_part_is_full ? 1 : 0);
  }
  std::uint64_t last_part() const { return bookmark_.parts - 1; }

  // In recording_take_up.cpp.
  void take_up();
  void take_up_full_parts();
  void take_up_last_part();
  void take_up_gaps();
  void take_up_master();
  void note_loss(const std::string& what);

  void choose_name();
  void count_bands(std::uint64_t frames, bool whole);
  void add_change(const KeyChange& change);
  void open_part();
  void close_part();
  void close_last_part();
  void store_last_gaps(Status stream_status);
  void check_full_parts();
  bool last_part_is_ours() const;
  /// Runs `work`, and remembers if that finds the files damaged.
  template <class Work>
  void watching(Work work) try {
    work();
  } catch (const FramesLost&) {
    bookmark_.state = Bookmark::State::damaged;
    bookmark_file_.update(bookmark_);
    throw;
  }
  void set_status(RecordingStatus status);
  /// Or null, if it is no worse than the file that it would replace.
  const char* flaw_as_replacement(const StreamEnd& end) const;
  void replace(const StreamEnd& end);
  void finish_renaming();
  void save_bookmark();
  void drop_bookmark();
  void list_parts(std::uint64_t first, bool with_data_files = false);

  RecordingKind kind_;
  bool overwrite_;
  const RunControl& control_;
  std::optional<RecordingPlace> place_;
  std::optional<RecordingLock> lock_;
  std::optional<RecordingLock> master_lock_;
  /// It is on disk only if the stream can come back.
  Bookmark bookmark_;
  bool keeps_bookmark_ = false;
  BookmarkFile bookmark_file_;
  Journal journal_;
  PendingGaps gaps_;
  std::uint64_t highest_id_ = 0;
  /// Those that bear on the last part.
  std::vector<KeyChange> changes_;
  /// How many of those have come since the last part was closed.
  std::size_t changes_after_part_ = 0;
  /// Keys that an earlier process had changed, and that are as in the config again from the next frame on.
  std::set<std::string> reset_keys_;

  RecordedFrames recorded_before_;
  std::uint64_t records_before_ = 0;
  /// Why the stream cannot go on with this recording, which is then left as it was found.
  std::string obstacle_;

  /// The last, which stays after it is closed.
  std::unique_ptr<RecordingPart> part_;
  bool part_is_open_ = false;
  /// From the first part on, if the parts have one.
  std::optional<PartsMaster> master_;
  /// Kept only where there are several parts.
  RecordedFrames in_part_;
  std::uint64_t incomplete_in_part_ = 0;
  /// Whether the last part still has the status that an earlier process gave it, and whether that is
  /// finished.
  bool status_is_old_ = false;
  bool was_finished_ = false;
  /// Of this process, recorded or dropped.
  std::uint64_t whole_frames_ = 0;
  std::uint64_t partial_frames_ = 0;
  bool last_was_whole_ = true;
  std::uint32_t last_missing_bands_ = 0;

  mutable std::mutex outputs_mutex_;
  std::optional<StepReport::Output> listed_master_;
  std::deque<StepReport::Output> outputs_;
};

}  // namespace framewire
