#include <fmt/core.h>

#include <fstream>

#include "stages/formats/npy.h"
#include "stages/formats/sigmf.h"
#include "stages/formats/tiff.h"
#include "stages/sinks/recorded_rows.h"
#include "stages/sinks/recording_part.h"

namespace framewire {
namespace {

namespace fs = std::filesystem;

class ListedPart final : public RecordingPart {
 public:
  ListedPart(Bookmark& bookmark, std::uint64_t number, FileFormat format,
             std::optional<std::uint64_t> most_frames)
      : bookmark_(bookmark),
        number_(number),
        paths_(files_of_part(bookmark.path_of_part(number), format)),
        format_(format),
        stream_(bookmark.stream()),
        most_frames_(most_frames),
        has_bands_(stream_.attributes.contains(kBandsAttribute)) {}

  void create(std::uint64_t floor, bool overwrite, const RunControl& control) override {
    bookmark_.claim(number_, floor, paths_, overwrite);
    frames_ = std::make_unique<OutputFile>(paths_[0], overwrite, &control);
    ids_ = std::make_unique<OutputFile>(paths_[1], overwrite);
    if (format_ == FileFormat::sigmf) meta_ = std::make_unique<OutputFile>(paths_[2], overwrite);
    begin();
  }

  void take_up(RecordedFrames& kept) override {
    // Opened first, so that nothing is read while another process still writes.
    frames_ = OutputFile::reopen(paths_[0]);
    if (frames_->size() > 0 && !fs::exists(paths_[1]))
      throw_bad_file(paths_[0], "cannot be taken up again, as its file of IDs is gone; move it");
    ids_ = OutputFile::reopen(paths_[1]);
    bookmark_.verify(0, *frames_);
    bookmark_.verify(1, *ids_);
    RecordedFrames listed;
    const WholeFrames frames =
        whole_frames(bookmark_.vouched() ? read_recorded_rows(ids_->path(), stream_, listed).count : 0);
    ids_->cut_to(read_recorded_rows(ids_->path(), stream_, kept, frames.count).bytes);
    frames_->cut_to(frames.bytes);
    count_ = frames.count;
    is_new_ = count_ == 0;
    if (is_new_) bookmark_.claim(number_, bookmark_.floor(), paths_, true);
    if (format_ == FileFormat::sigmf) {
      meta_ = OutputFile::reopen(paths_[2]);
      meta_->cut_to(0);
    }
    begin();
    if (describer_) describe_listed_frames();
    if (!is_new_) commit();
  }

  void append(const FrameStamp& frame, const std::byte* data) override {
    writer_->append(data);
    if (describer_) describer_->add(frame);
    pending_ids_ += has_bands_ ? fmt::format("{},{},{}\n", frame.id, frame.time_ns, frame.missing_bands)
                               : fmt::format("{},{}\n", frame.id, frame.time_ns);
    ++count_;
  }

  void commit() override {
    // The frames go first: an ID on disk promises that its frame is there.
    writer_->complete();
    frames_->flush();
    if (describer_) describer_->commit();
    ids_->append(std::exchange(pending_ids_, {}));
    ids_->flush();
    if (std::exchange(is_new_, false)) vouch();
    for (OutputFile* file : {frames_.get(), ids_.get(), meta_.get()}) {
      if (file != nullptr) file->checkpoint();
    }
  }

  void close() override {
    writer_.reset();
    for (OutputFile* file : {frames_.get(), ids_.get(), meta_.get()}) {
      if (file != nullptr) file->close();
    }
  }

  std::uint64_t count() const override { return count_; }

 private:
  void begin() {
    if (count_ == 0)
      ids_->append(has_bands_ ? fmt::format("frame,time_ns,{}\n", kMissingBandsColumn) : "frame,time_ns\n");
    if (meta_) describer_.emplace(*meta_, stream_);
    if (format_ == FileFormat::tiff) {
      writer_ = write_tiff(*frames_, stream_.format, most_frames_);
    } else {
      writer_ = format_ == FileFormat::npy ? write_npy(*frames_, stream_.format)
                                           : write_raw(*frames_, stream_.format);
    }
  }

  void describe_listed_frames() {
    std::ifstream rows(ids_->path());
    FrameStamp frame;
    while (rows.ignore(INT32_MAX, '\n') >> frame.id && rows.ignore() >> frame.time_ns) describer_->add(frame);
  }

  void vouch() {
    // The first pixels, past any header that changes as the file grows; and the first ID and capture time.
    constexpr std::uint64_t kTiffHeaderBytes = 16;
    constexpr std::uint64_t kIdBytes = 36;
    const std::uint64_t plane_bytes = stream_.format.bytes() / stream_.format.planes();
    Range pixels{0, plane_bytes};
    if (format_ == FileFormat::npy) pixels.first = kWrittenNpyHeaderBytes;
    if (format_ == FileFormat::tiff)
      pixels = {kTiffHeaderBytes, plane_bytes - std::min(plane_bytes, kTiffHeaderBytes)};
    bookmark_.vouch({{frames_.get(), pixels}, {ids_.get(), {0, kIdBytes}}});
  }

  WholeFrames whole_frames(std::uint64_t limit) const {
    if (limit == 0) return {};
    if (format_ == FileFormat::tiff) return mend_tiff(*frames_, stream_.format, limit);
    return whole_frames_after(format_ == FileFormat::npy ? kWrittenNpyHeaderBytes : 0, *frames_,
                              stream_.format, limit);
  }

  Bookmark& bookmark_;
  std::uint64_t number_;
  std::vector<fs::path> paths_;
  FileFormat format_;
  const StreamInfo& stream_;
  std::optional<std::uint64_t> most_frames_;
  bool has_bands_;
  std::unique_ptr<OutputFile> frames_;
  std::unique_ptr<OutputFile> ids_;
  /// SigMF's alone.
  std::unique_ptr<OutputFile> meta_;
  std::optional<SigmfDescriber> describer_;
  std::unique_ptr<ArrayWriter> writer_;
  std::string pending_ids_;
  std::uint64_t count_ = 0;
  /// Until its first commit.
  bool is_new_ = true;
};

}  // namespace

fs::path ids_path(const fs::path& frames_path) { return frames_path.string() + ".frames.csv"; }

std::vector<fs::path> files_of_part(const fs::path& path, FileFormat format) {
  if (format == FileFormat::hdf5) return {path};
  if (format == FileFormat::sigmf) return {sigmf_data_path(path), ids_path(path), sigmf_meta_path(path)};
  return {path, ids_path(path)};
}

std::unique_ptr<RecordingPart> make_listed_part(Bookmark& bookmark, std::uint64_t number, FileFormat format,
                                                std::optional<std::uint64_t> most_frames) {
  return std::make_unique<ListedPart>(bookmark, number, format, most_frames);
}

}  // namespace framewire
