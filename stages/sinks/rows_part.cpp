#include "stages/sinks/recorded_rows.h"
#include "stages/sinks/recording_part.h"

namespace framewire {
namespace {

class RowsPart final : public RecordingPart {
 public:
  RowsPart(const std::filesystem::path& path, const StreamInfo& stream, std::string header,
           bool one_row_a_frame)
      : RecordingPart(path, stream), header_(std::move(header)), one_row_a_frame_(one_row_a_frame) {}

  void create(bool overwrite, const RunControl& control) override {
    file_ = std::make_unique<OutputFile>(path_, overwrite, &control);
    file_->append(header_);
  }

  void take_up(const TakingUp& how, RecordedFrames& kept) override {
    file_ = OutputFile::reopen(path_);
    if (how.may_have_holes) file_->cut_to(file_->end_before_holes());
    const WholeRows whole = how.was_committed ? read_recorded_rows(path_, stream_, kept) : WholeRows{};
    how.on_counted(count_ = whole.count);
    file_->cut_to(whole.bytes);
    if (count_ == 0) return file_->append(header_);
    if (one_row_a_frame_) return;
    // It may lack rows, and then it comes again. If it was acknowledged it will not, so they have to stay.
    last_frame_ = whole.last_frame;
    rows_of_last_frame_ = whole.rows_of_last_frame;
    read_recorded_rows(path_, stream_, kept = {}, whole.count - rows_of_last_frame_);
  }

  void append(const FrameStamp& frame, std::span<const std::byte> record) override {
    if (frame.id == last_frame_ && rows_of_last_frame_ > 0) {
      --rows_of_last_frame_;
      return;
    }
    file_->append(record);
    ++count_;
  }

  void commit() override {
    file_->flush();
    file_->checkpoint();
  }

  std::vector<OutputFile*> files() const override {
    return file_ ? std::vector{file_.get()} : std::vector<OutputFile*>();
  }

  std::uint64_t count() const override { return count_; }

  /// Enough to hold the first frame's capture time.
  std::vector<Range> lasting_bytes() const override { return {{0, header_.size() + 60}}; }

 private:
  std::string header_;
  bool one_row_a_frame_;
  std::unique_ptr<OutputFile> file_;
  std::uint64_t count_ = 0;
  /// The frame that was being written when the last process ended, and how many of its rows the file has.
  std::uint64_t last_frame_ = 0;
  std::uint64_t rows_of_last_frame_ = 0;
};

}  // namespace

std::unique_ptr<RecordingPart> make_rows_part(const std::filesystem::path& path, const StreamInfo& stream,
                                              std::string header, bool one_row_a_frame) {
  return std::make_unique<RowsPart>(path, stream, std::move(header), one_row_a_frame);
}

}  // namespace framewire
