#include "stages/recording/recorded_rows.h"
#include "stages/recording/recording_part.h"
#include "stages/recording/row_text.h"

namespace framewire {
namespace {

class RowsPart final : public RecordingPart {
 public:
  RowsPart(const std::filesystem::path& path, const StreamInfo& stream, bool is_csv)
      : RecordingPart(path, stream), is_csv_(is_csv) {}

  void create(bool overwrite, const RunControl& control) override {
    file_ = std::make_unique<OutputFile>(path_, overwrite, &control);
    file_->append(text_.emplace(syntax(), stream_.format.table, stream_.fields).header());
  }

  void take_up(const TakingUp& how, RecordedFrames& kept) override {
    file_ = OutputFile::reopen(path_);
    if (how.may_have_holes) file_->cut_to(file_->end_before_holes());
    const WholeRows whole = how.was_committed ? read_recorded_rows(path_, stream_, kept) : WholeRows{};
    how.on_counted(count_ = whole.count);
    file_->cut_to(whole.bytes);
    text_.emplace(syntax(), stream_.format.table, stream_.fields, path_);
    if (count_ == 0) return file_->append(text_->header());
    if (stream_.format.most_rows() == 1) return;
    last_frame_ = whole.last_frame;
    rows_of_last_frame_ = whole.rows_of_last_frame;
    read_recorded_rows(path_, stream_, kept = {}, whole.count - rows_of_last_frame_);
  }

  void append(const FrameStamp& frame, const std::byte* data) override {
    const TableView table(stream_.format, data);
    const std::size_t first = std::min(rows_kept_of(frame), table.rows());
    lines_.clear();
    text_->add_lines(lines_, frame, table, first);
    file_->append(lines_);
    count_ += table.rows() - first;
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
  std::vector<Range> lasting_bytes() const override { return {{0, text_->header().size() + 60}}; }

 private:
  RowText::Syntax syntax() const { return is_csv_ ? RowText::Syntax::csv : RowText::Syntax::json; }

  bool is_csv_;
  std::optional<RowText> text_;
  std::string lines_;
  std::unique_ptr<OutputFile> file_;
  std::uint64_t count_ = 0;
};

}  // namespace

std::unique_ptr<RecordingPart> make_rows_part(const std::filesystem::path& path, const StreamInfo& stream,
                                              bool is_csv) {
  return std::make_unique<RowsPart>(path, stream, is_csv);
}

}  // namespace framewire
