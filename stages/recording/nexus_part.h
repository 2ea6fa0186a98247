#pragma once

#include "stages/formats/hdf5_writer/nexus_writer.h"
#include "stages/recording/recording_part.h"

namespace framewire {

/// One HDF5 file, which has its stamps, gaps and status inside.
class NexusPart : public RecordingPart {
 public:
  NexusPart(const std::filesystem::path& path, const StreamInfo& stream, hdf5::RecordingLayout layout)
      : RecordingPart(path, stream), layout_(std::move(layout)) {}

  void create(bool overwrite, const RunControl& /*control*/) override { create_file(overwrite); }
  void take_up(const TakingUp& how, RecordedFrames& kept) override;
  void append(const FrameStamp& frame, const std::byte* data) override;
  void add_change(const KeyChange& change) override { writer().add_change(change); }
  void add_gaps(std::span<const ListedGap> gaps) override;
  void commit() override;
  std::vector<OutputFile*> files() const override;
  void close() override;
  std::uint64_t count() const override { return writer_ ? writer_->count() : 0; }
  std::vector<Range> lasting_bytes() const override;
  void set_status(const RecordingStatus& status, const std::optional<FileSample>& sample) override;
  bool is_cut(std::uint64_t records) const override;
  void read_ids(RecordedFrames& frames) const override;
  void read_gaps(const GapVisitor& visit) const override;
  void add_last(std::span<const ListedGap> gaps, std::span<const KeyChange> changes) const override;

  const std::filesystem::path& path() const { return path_; }
  void create_file(bool overwrite);
  /// Locks the file, and lets the library open it even if it has lost its tail.
  void reopen(bool may_have_holes);
  /// After that: keeps its whole records, up to `limit`.
  void keep_whole(const TakingUp& how, std::uint64_t limit = UINT64_MAX);
  /// How many of the frames in the file lack a band.
  std::uint64_t count_incomplete() const;

 protected:
  hdf5::NexusWriter& writer() { return writer_.value(); }
  void read_first_ids(RecordedFrames& frames, std::uint64_t limit) const;

  hdf5::RecordingLayout layout_;

 private:
  std::uint64_t take_up_last_frame();
  std::uint64_t rows_with_numbers() const;

  std::unique_ptr<OutputFile> file_;
  std::optional<hdf5::NexusWriter> writer_;
  bool closed_ = false;
};

}  // namespace framewire
