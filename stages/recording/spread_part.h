#pragma once

#include <array>

#include "stages/recording/data_writer.h"
#include "stages/recording/master_files.h"

namespace framewire {

/// For each writer, over all the parts of a recording.
using WriterClocks = std::array<SharedBusyClock, kMostWriters>;

/// A master, whose frames go to its data files in turn. It has the stamps, gaps and status, and gains a frame
/// only once a data file has committed that and all before it. So its commit is the recording's.
class SpreadPart final : public NexusPart {
 public:
  /// One that is there already keeps its own data files. `layout.writers` counts for a new one.
  SpreadPart(const std::filesystem::path& path, const StreamInfo& stream, hdf5::RecordingLayout layout,
             std::vector<std::filesystem::path> folders, std::shared_ptr<WriterClocks> clocks);

  void create(bool overwrite, const RunControl& control) override;
  void take_up(const TakingUp& how, RecordedFrames& kept) override;
  void append(const FrameStamp& frame, const std::byte* data) override;
  void commit() override;
  std::vector<OutputFile*> files() const override;
  void close() override;

  bool writes_ahead() const override { return true; }
  bool write_ahead(const FrameStamp& frame, const std::byte* data, std::uint64_t most,
                   Waker& on_written) override;
  bool next_is_written() const override;
  void stop_writing() override;

  void set_status(const RecordingStatus& status, const std::optional<FileSample>& sample) override;
  bool is_cut(std::uint64_t records) const override;

 private:
  void choose_files(const hdf5::Ties& found);
  /// Returns how many frames it has.
  std::uint64_t take_up_data_file(std::size_t number, const TakingUp& how, std::uint64_t listed);
  void remove_leftover(const std::filesystem::path& file) const;
  void deal();
  std::uint64_t share_of(std::uint64_t frames, std::size_t writer) const {
    return hdf5::share_of(frames, writer, writers_.size());
  }

  std::vector<std::filesystem::path> folders_;
  std::shared_ptr<WriterClocks> clocks_;
  /// As the data files describe it.
  StreamInfo dealt_stream_;
  std::vector<std::unique_ptr<DataWriter>> writers_;
  /// How many frames the writers have been given, and how many the master has committed.
  std::uint64_t given_ = 0;
  std::uint64_t committed_ = 0;
  bool is_open_ = false;
};

}  // namespace framewire
