#include "stages/recording/spread_part.h"

#include <fmt/core.h>

#include <future>

#include "pipeline/base/core/log.h"
#include "stages/formats/input_file.h"
#include "stages/formats/iso_time.h"

namespace framewire {

namespace fs = std::filesystem;

SpreadPart::SpreadPart(const fs::path& path, const StreamInfo& stream, hdf5::RecordingLayout layout,
                       std::vector<fs::path> folders, std::shared_ptr<WriterClocks> clocks)
    : NexusPart(path, stream, std::move(layout)),
      folders_(std::move(folders)),
      clocks_(std::move(clocks)),
      dealt_stream_(stream) {
  dealt_stream_.attributes[kDealtAttribute] = "1";
}

void SpreadPart::choose_files(const hdf5::Ties& found) {
  if (found.writers) layout_.writers = std::clamp<std::uint64_t>(*found.writers, 1, kMostWriters);
  const std::vector<fs::path> files = data_files_for(path_, layout_.writers.value(), folders_);
  for (std::size_t number = 0; number < files.size(); ++number) {
    const fs::path file =
        number < found.mapped.size() ? file_named_in(path_, found.mapped[number].name) : files[number];
    writers_.push_back(std::make_unique<DataWriter>(
        file, dealt_stream_,
        hdf5::RecordingLayout{.dataset = layout_.dataset,
                              .part = layout_.part,
                              .writer = number,
                              .master_folder = fs::path(name_in_master(file, path_)).parent_path()},
        clocks_->at(number)));
  }
}

void SpreadPart::deal() {
  std::vector<std::string> names;
  names.reserve(writers_.size());
  for (const auto& one : writers_) names.push_back(name_in_master(path_, one->path()));
  writer().deal(0, std::move(names));
  given_ = committed_ = count();
  is_open_ = true;
}

void SpreadPart::create(bool overwrite, const RunControl& control) {
  choose_files({});
  NexusPart::create(overwrite, control);
  deal();
  // Whatever data files a crash leaves, there is a master that they are known by.
  NexusPart::files().front()->flush();
}

void SpreadPart::take_up(const TakingUp& how, RecordedFrames& kept) {
  reopen(how.may_have_holes);
  const hdf5::Ties found = hdf5::read_ties(path_);
  choose_files(found);
  const std::uint64_t listed = how.was_committed ? found.frames : 0;
  std::uint64_t whole = UINT64_MAX;
  for (std::size_t number = 0; number < std::min(writers_.size(), listed); ++number) {
    const std::uint64_t frames = take_up_data_file(number, how, listed);
    if (frames < share_of(listed, number)) whole = std::min(whole, frames * writers_.size() + number);
  }
  // The master gives frames up before its data files do.
  keep_whole(how, whole);
  deal();
  if (count() > 0) commit();
  for (std::size_t number = 0; number < writers_.size(); ++number) {
    NexusPart& file = writers_[number]->file();
    const std::uint64_t share = share_of(count(), number);
    if (file.files().empty()) {
      remove_leftover(file.path());
    } else if (file.count() > share) {
      file.keep_whole({share > 0, false, [](std::uint64_t /*frames*/) {}}, share);
    }
  }
  if (count() > 0) read_first_ids(kept, count());
}

std::uint64_t SpreadPart::take_up_data_file(std::size_t number, const TakingUp& how, std::uint64_t listed) {
  NexusPart& file = writers_[number]->file();
  const auto on_counted = [&](std::uint64_t frames) {
    if (frames >= share_of(listed, number)) return;
    const std::string lack = fmt::format("'{}' has only {} of its {} frames", file.path().string(), frames,
                                         share_of(listed, number));
    try {
      how.on_counted(frames * writers_.size() + number);
    } catch (const FramesLost& error) {
      throw FramesLost(fmt::format("{}, so {}", lack, error.what()));
    }
    log::warning("{}", lack);
  };
  if (!fs::exists(file.path())) {
    on_counted(0);
    return 0;
  }
  if (const hdf5::Ties its = hdf5::read_ties(file.path());
      !its.is_cut && (its.writer != number || its.start_time != iso_time(stream_.started_ns)))
    throw_bad_file(file.path(), "is not the data file that was begun there; move it");
  file.reopen(how.may_have_holes);
  file.keep_whole({true, how.may_have_holes, on_counted});
  return file.count();
}

/// Its name was free when the part was begun. So one that is cut short was being made.
void SpreadPart::remove_leftover(const fs::path& file) const {
  if (!fs::exists(fs::symlink_status(file))) return;
  const hdf5::Ties its = hdf5::read_ties(file);
  if (!its.is_cut && (!its.writer || its.start_time != iso_time(stream_.started_ns)))
    throw_bad_file(file, "is not the data file that was begun there; move it");
  fs::remove(file);
}

bool SpreadPart::write_ahead(const FrameStamp& frame, const std::byte* data, std::uint64_t most,
                             Waker& on_written) {
  if (given_ >= most && given_ > count()) return false;
  writers_[given_ % writers_.size()]->write(frame, data, on_written);
  ++given_;
  return true;
}

bool SpreadPart::next_is_written() const {
  return writers_[count() % writers_.size()]->is_done_with(count() / writers_.size() + 1);
}

void SpreadPart::append(const FrameStamp& frame, const std::byte* data) {
  writers_[count() % writers_.size()]->check_has(count() / writers_.size() + 1);
  NexusPart::append(frame, data);
}

void SpreadPart::commit() {
  NexusPart::commit();
  committed_ = count();
}

void SpreadPart::stop_writing() {
  for (const auto& one : writers_) one->stop();
}

std::vector<OutputFile*> SpreadPart::files() const {
  std::vector<OutputFile*> all = NexusPart::files();
  for (const auto& one : writers_) std::ranges::copy(one->file().files(), std::back_inserter(all));
  return all;
}

void SpreadPart::close() {
  stop_writing();
  is_open_ = false;
  // First, as it may have to go back from a commit that has failed half-way. The disks then sync side by
  // side.
  std::vector<std::future<void>> closing;
  closing.push_back(std::async(std::launch::deferred, [this] { NexusPart::close(); }));
  closing.front().wait();
  for (std::size_t number = 0; number < writers_.size(); ++number)
    closing.push_back(std::async(std::launch::async,
                                 [this, number] { writers_[number]->close(share_of(committed_, number)); }));
  for (std::future<void>& one : closing) one.get();
}

void SpreadPart::set_status(const RecordingStatus& status, const std::optional<FileSample>& sample) {
  // While it is open they are their writers'.
  for (const fs::path& path : is_open_ || !status.end_ns ? std::vector<fs::path>() : own_data_files(path_)) {
    NexusPart file(path, dealt_stream_, {});
    RecordingStatus own = status;
    if (own.incomplete > 0) own.incomplete = file.count_incomplete();
    file.set_status(own, std::nullopt);
  }
  NexusPart::set_status(status, sample);
}

bool SpreadPart::is_cut(std::uint64_t records) const {
  return NexusPart::is_cut(records) ||
         std::ranges::any_of(hdf5::read_ties(path_).mapped, [&](const hdf5::MappedFile& mapped) {
           const fs::path file = file_named_in(path_, mapped.name);
           return fs::exists(file) && hdf5::FileHead::claimed_bytes(file) > fs::file_size(file);
         });
}

}  // namespace framewire
