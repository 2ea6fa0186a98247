#include <fmt/core.h>

#include <fstream>

#include "stages/attribute_names.h"
#include "stages/formats/npy.h"
#include "stages/formats/sigmf.h"
#include "stages/formats/tiff.h"
#include "stages/recording/recorded_rows.h"
#include "stages/recording/recording_part.h"
#include "stages/recording/row_text.h"

namespace framewire {
namespace {

namespace fs = std::filesystem;

/// Without a last line that is torn.
std::unique_ptr<OutputFile> reopen_gaps(const fs::path& recording) {
  auto file = OutputFile::reopen(gaps_path(recording));
  const std::uint64_t end = file->end_before_holes();
  std::string tail(std::min<std::uint64_t>(end, 4096), '\0');
  file->read_at(end - tail.size(), std::as_writable_bytes(std::span(tail)));
  file->cut_to(end - tail.size() + (tail.rfind('\n') + 1));
  return file;
}

void append_gaps(OutputFile& file, std::span<const ListedGap> gaps) {
  if (file.size() == 0) file.append(kGapsHeader);
  for (const ListedGap& gap : gaps)
    file.append(fmt::format("{},{},{}\n", gap.ids.first, gap.ids.count, gap.reason));
}

class ListedPart final : public RecordingPart {
 public:
  ListedPart(const fs::path& path, const StreamInfo& stream, std::uint64_t number, FileFormat format,
             std::optional<std::uint64_t> most_frames)
      : RecordingPart(path, stream),
        paths_(files_of_part(path, format)),
        number_(number),
        format_(format),
        most_frames_(most_frames) {}

  void create(bool overwrite, const RunControl& control) override {
    frames_ = std::make_unique<OutputFile>(paths_[0], overwrite, &control);
    ids_ = std::make_unique<OutputFile>(paths_[1], overwrite);
    if (format_ == FileFormat::sigmf) meta_ = std::make_unique<OutputFile>(paths_[2], overwrite);
    fs::remove(gaps_path(path_));
    begin();
  }

  void take_up(const TakingUp& how, RecordedFrames& kept) override {
    // Opened first, so that nothing is read while another process still writes.
    frames_ = OutputFile::reopen(paths_[0]);
    if (how.was_committed && frames_->size() > 0 && !fs::exists(paths_[1]))
      throw_bad_file(paths_[0], "cannot be taken up again, as its file of IDs is gone; move it");
    ids_ = OutputFile::reopen(paths_[1]);
    if (how.may_have_holes) {
      for (OutputFile* file : files()) file->cut_to(file->end_before_holes());
    }
    RecordedFrames listed;
    const WholeFrames frames =
        whole_frames(how.was_committed ? read_recorded_rows(ids_->path(), stream_, listed).count : 0);
    how.on_counted(frames.count);
    ids_->cut_to(read_recorded_rows(ids_->path(), stream_, kept, frames.count).bytes);
    frames_->cut_to(frames.bytes);
    if (format_ == FileFormat::tiff && frames.count > 0) end_tiff(*frames_);
    count_ = frames.count;
    if (fs::exists(gaps_path(path_))) gaps_ = reopen_gaps(path_);
    std::map<std::uint64_t, double> carriers;
    if (format_ == FileFormat::sigmf) {
      meta_ = OutputFile::reopen(paths_[2]);
      carriers = SigmfDescriber::carriers_in(paths_[2]);
      meta_->cut_to(0);
    }
    begin();
    if (describer_) describe_listed_frames(carriers);
    if (count_ > 0) commit();
  }

  void append(const FrameStamp& frame, const std::byte* data) override {
    writer_->append(data);
    if (describer_) describer_->add(frame);
    text_->add_line(pending_ids_, frame);
    ++count_;
  }

  void add_gaps(std::span<const ListedGap> gaps) override {
    if (!gaps_) gaps_ = reopen_gaps(path_);
    append_gaps(*gaps_, gaps);
  }

  void commit() override {
    // The frames go first: an ID on disk promises that its frame is there.
    writer_->complete();
    frames_->flush();
    if (describer_) describer_->commit();
    if (gaps_) gaps_->flush();
    ids_->append(std::exchange(pending_ids_, {}));
    ids_->flush();
    for (OutputFile* file : files()) file->checkpoint();
  }

  std::vector<OutputFile*> files() const override {
    std::vector open{frames_.get(), ids_.get(), meta_.get(), gaps_.get()};
    std::erase(open, nullptr);
    return open;
  }

  void close() override {
    writer_.reset();
    RecordingPart::close();
  }

  std::uint64_t count() const override { return count_; }

  /// The first pixels, past any header that changes as the file grows; and the first ID and capture time.
  std::vector<Range> lasting_bytes() const override {
    constexpr std::uint64_t kTiffHeaderBytes = 16;
    constexpr std::uint64_t kIdBytes = 36;
    const std::uint64_t plane_bytes = stream_.format.bytes() / stream_.format.planes();
    Range pixels{header_bytes(), plane_bytes};
    if (format_ == FileFormat::tiff)
      pixels = {kTiffHeaderBytes, plane_bytes - std::min(plane_bytes, kTiffHeaderBytes)};
    return {pixels, {0, kIdBytes}};
  }

  bool is_cut(std::uint64_t records) const override {
    if (fs::file_size(paths_[0]) < header_bytes() + records * stream_.format.bytes()) return true;
    std::ifstream rows(paths_[1]);
    return rows && std::cmp_less_equal(std::count(std::istreambuf_iterator<char>(rows), {}, '\n'), records);
  }

  void read_ids(RecordedFrames& frames) const override { read_recorded_rows(paths_[1], stream_, frames); }
  void read_gaps(const GapVisitor& visit) const override { read_gaps_file(path_, true, visit); }

  void add_last(std::span<const ListedGap> gaps, std::span<const KeyChange> /*changes*/) const override {
    if (gaps.empty()) return;
    const auto file = reopen_gaps(path_);
    append_gaps(*file, gaps);
    file->flush();
    file->checkpoint();
    file->close();
  }

  void set_status(const RecordingStatus& status, const std::optional<FileSample>& sample) override {
    write_status_file(path_, stream_, status, sample, FramesFacts{number_, first_time(), listed_fields()});
  }

 private:
  std::uint64_t header_bytes() const {
    return format_ == FileFormat::npy ? written_npy_header_bytes(paths_[0], stream_.format) : 0;
  }

  std::optional<std::int64_t> first_time() const try {
    const auto list = read_stamps_file(path_, true);
    const FrameStamp* first = list->at(0);
    return first != nullptr ? std::optional(first->time_ns) : std::nullopt;
  } catch (const InputError&) {
    // The first status comes before the list.
    return std::nullopt;
  }

  std::vector<Field> listed_fields() const try {
    return text_ ? text_->fields() : list_text().fields();
  } catch (const InputError&) {
    // The first status comes before the list, in whose place another stream's may still be.
    return stream_.fields;
  }

  RowText list_text() const { return {RowText::Syntax::csv, {}, stream_.fields, paths_[1]}; }

  void begin() {
    text_ = count_ == 0 ? RowText(RowText::Syntax::csv, {}, stream_.fields) : list_text();
    if (count_ == 0) ids_->append(text_->header());
    if (meta_) describer_.emplace(*meta_, stream_);
    if (format_ == FileFormat::tiff) {
      writer_ = write_tiff(*frames_, stream_.format, most_frames_);
    } else {
      writer_ = format_ == FileFormat::npy ? write_npy(*frames_, stream_.format)
                                           : write_raw(*frames_, stream_.format);
    }
  }

  /// `carriers` are for a list that an earlier release began, which has none.
  void describe_listed_frames(const std::map<std::uint64_t, double>& carriers) {
    double carrier = NAN;
    const auto list = read_stamps_file(path_, true, text_->fields());
    for (std::uint64_t row = 0; list->at(row) != nullptr; ++row) {
      FrameStamp frame{list->at(row)->id, list->at(row)->time_ns};
      if (carriers.contains(frame.id)) carrier = carriers.at(frame.id);
      for (const Field& field : stream_.fields) {
        const auto column = find_field(list->fields(), field.name);
        const double unlisted = field.name == kCarrierField ? carrier : NAN;
        frame.fields.push_back(column ? list->at(row)->fields[*column] : unlisted);
      }
      describer_->add(frame);
    }
  }

  WholeFrames whole_frames(std::uint64_t limit) const {
    if (limit == 0) return {};
    if (format_ == FileFormat::tiff) return whole_tiff_frames(*frames_, stream_.format, limit);
    return whole_frames_after(header_bytes(), *frames_, stream_.format, limit);
  }

  std::vector<fs::path> paths_;
  std::uint64_t number_;
  FileFormat format_;
  std::optional<std::uint64_t> most_frames_;
  std::optional<RowText> text_;
  std::unique_ptr<OutputFile> frames_;
  std::unique_ptr<OutputFile> ids_;
  /// Once there are any.
  std::unique_ptr<OutputFile> gaps_;
  /// SigMF's alone.
  std::unique_ptr<OutputFile> meta_;
  std::optional<SigmfDescriber> describer_;
  std::unique_ptr<ArrayWriter> writer_;
  std::string pending_ids_;
  std::uint64_t count_ = 0;
};

}  // namespace

std::vector<fs::path> files_of_part(const fs::path& path, FileFormat format) {
  if (format == FileFormat::hdf5) return {path};
  if (format != FileFormat::sigmf) return {path, ids_path(path)};
  const auto [meta, data] = sigmf_pair_named(path);
  return {data, ids_path(path), meta};
}

std::unique_ptr<RecordingPart> make_listed_part(const fs::path& path, const StreamInfo& stream,
                                                std::uint64_t number, FileFormat format,
                                                std::optional<std::uint64_t> most_frames) {
  return std::make_unique<ListedPart>(path, stream, number, format, most_frames);
}

}  // namespace framewire
