#include "stages/recording/recording.h"

#include "framewire/table.h"
#include "pipeline/base/core/log.h"

namespace framewire {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kMostListedParts = 256;

/// Only the last for each key.
std::vector<KeyChange> latest_of(const std::vector<KeyChange>& changes) {
  std::vector<KeyChange> latest;
  for (const KeyChange& change : changes) {
    std::erase_if(latest, [&](const KeyChange& one) { return one.key == change.key; });
    latest.push_back(change);
  }
  return latest;
}

}  // namespace

Recording::Recording(const StepConfig& config, const StreamInfo& stream, RecordingKind kind,
                     const RunControl& control)
    : kind_(std::move(kind)), overwrite_(config.options.get<bool>("overwrite")), control_(control) {
  const auto& path = config.options.get<OutputPath>("path");
  place_.emplace(path, stream, overwrite_, kind_.files_of, kind_.spread);
  bookmark_.floor = stream.first_id;
  bookmark_.frames = 0;
  if (std::error_code error; fs::is_other(place_->files(0).front(), error)) return;
  lock_.emplace(place_->final_part(0));
  if (const auto master = place_->final_master()) master_lock_.emplace(*master);
  // Whoever had the lock may have gone on since.
  place_.emplace(path, stream, overwrite_, kind_.files_of, kind_.spread);
  keeps_bookmark_ = stream.resumable;
  take_up();
  if (!obstacle_.empty()) return;
  if (bookmark_.parts == 0) {
    choose_name();
    place_->check_data_names(0, overwrite_);
  }
  save_bookmark();
  list_parts(0);
}

void Recording::choose_name() {
  const fs::path old_first = place_->part(0);
  const bool had_bookmark = bookmark_.steps.has_value();
  if (overwrite_ && place_->step_aside() && had_bookmark) {
    std::error_code error;
    fs::rename(Journal::path_beside(old_first), Journal::path_beside(place_->part(0)), error);
    fs::remove(Bookmark::path_beside(old_first));
  }
  if (place_->is_replacement()) place_->check_no_other_replacement();
  // So that no bookmark ever points at another stream's frames.
  if (!had_bookmark) {
    fs::remove(Bookmark::path_beside(place_->part(0)));
    fs::remove(Journal::path_beside(place_->part(0)));
  }
  journal_ = Journal(place_->part(0));
}

void Recording::save_bookmark() {
  if (!keeps_bookmark_) return;
  bookmark_.sign(stream());
  bookmark_file_.save(Bookmark::path_beside(place_->part(0)), bookmark_);
}

void Recording::note_drop(Range ids, const std::string& reason) {
  if (keeps_bookmark_) journal_.add_drop(ids, reason);
  if (reason == kIncomplete) count_bands(ids.count, false);
}

void Recording::note_gap(Range ids, const std::string& reason) {
  if (kind_.lists_gaps && !is_piped()) gaps_.note({ids, reason});
}

void Recording::count_bands(std::uint64_t frames, bool whole) {
  (whole ? whole_frames_ : partial_frames_) += frames;
  last_was_whole_ = whole;
}

// Files are made at the first frame, so that a stream that never starts leaves nothing.
void Recording::record(const FrameStamp& frame, const std::byte* data) {
  if (stream().format.is_table() && TableView(stream().format, data).rows() == 0) return;
  if (!part_is_open_) open_part();
  while (!reset_keys_.empty()) add_change({frame.id, *reset_keys_.begin(), ""});
  if (status_is_old_) set_status({});
  const std::uint64_t records_before = part_->count();
  watching([&] { part_->append(frame, data); });
  if (master_) master_->append(frame, data);
  if (kind_.watch) kind_.watch(frame);
  const std::uint32_t missing_bands = missing_bands_of(stream().fields, frame);
  if (kind_.records_per_part) in_part_.ids.insert({frame.id, 1});
  if (kind_.records_per_part && missing_bands != 0) in_part_.incomplete[missing_bands].insert({frame.id, 1});
  if (missing_bands != 0) incomplete_in_part_ += part_->count() - records_before;
  count_bands(1, missing_bands == 0);
  last_missing_bands_ = missing_bands;
  highest_id_ = std::max(highest_id_, frame.id);
}

bool Recording::write_ahead(const FrameStamp& frame, const std::byte* data, bool is_next, Waker& on_written) {
  if (!part_is_open_ && is_next) open_part();
  return part_is_open_ &&
         part_->write_ahead(frame, data, kind_.records_per_part.value_or(UINT64_MAX), on_written);
}

void Recording::stop_writing() {
  if (part_) part_->stop_writing();
}

double Recording::writer_seconds() const {
  double most = 0;
  for (const SharedBusyClock& clock : *kind_.clocks) most = std::max(most, clock.seconds());
  return most;
}

void Recording::note_change(const KeyChange& change) {
  add_change(change);
  // No frame may follow, as when the new value vetoes them all.
  if (part_is_open_ && part_->count() > 0) commit();
}

void Recording::add_change(const KeyChange& change) {
  reset_keys_.erase(changes_.emplace_back(change).key);
  changes_after_part_ += part_is_open_ ? 0 : 1;
  if (!part_is_open_) return;
  part_->add_change(changes_.back());
  if (master_) master_->add_change(changes_.back());
  set_status({});
}

void Recording::open_part() {
  if (bookmark_.parts == 0 && !is_piped()) choose_name();
  const std::uint64_t number = bookmark_.parts;
  for (const fs::path& file : kind_.files_of(place_->part(number))) {
    if (std::error_code error; !overwrite_ && fs::exists(fs::symlink_status(file, error))) throw_exists(file);
  }
  place_->check_data_names(number, overwrite_);
  if (overwrite_ && !is_piped()) place_->clear_beside(place_->part(number));
  // The last part may turn out not to have been the last.
  if (part_ && status_is_old_) set_status({kContinued, true, utc_now_ns()});
  part_ = make_part(number);
  const std::vector<KeyChange> latest(changes_.end() - static_cast<std::ptrdiff_t>(changes_after_part_),
                                      changes_.end());
  if (number > 0) changes_ = latest_of(changes_);
  ++bookmark_.parts;
  bookmark_.last_part_is_full = false;
  bookmark_.samples.clear();
  bookmark_.committed = 0;
  in_part_ = {};
  incomplete_in_part_ = 0;
  part_is_open_ = true;
  save_bookmark();
  set_status({});
  list_parts(number);
  part_->create(overwrite_, control_);
  for (const KeyChange& change : changes_) part_->add_change(change);
  changes_after_part_ = 0;
  if (!place_->master()) return;
  if (!master_) master_.emplace(*place_->master(), stream(), kind_.master_layout).create_file(overwrite_);
  master_->begin_part(place_->real_part(number), number);
  for (const KeyChange& change : latest) master_->add_change(change);
}

bool Recording::wants_commit() const {
  return part_is_open_ && part_->count() >= kind_.records_per_part.value_or(UINT64_MAX);
}

void Recording::commit() {
  if (!part_is_open_) open_part();
  const std::vector<ListedGap> gaps = gaps_.take_below(highest_id_);
  watching([&] {
    if (!gaps.empty()) part_->add_gaps(gaps);
    part_->commit();
  });
  if (master_) {
    master_->add_gaps(gaps);
    master_->commit();
  }
  if (is_piped() || part_->count() == 0) return;
  bookmark_.committed = part_->count();
  bookmark_.state = Bookmark::State::open;
  if (bookmark_.samples.empty()) {
    const std::vector<fs::path> files = place_->files(last_part());
    for (const Range& bytes : part_->lasting_bytes())
      bookmark_.samples.push_back(
          sample_of(files[std::min(bookmark_.samples.size(), files.size() - 1)], bytes));
    save_bookmark();
    set_status({});
  } else {
    bookmark_file_.update(bookmark_);
  }
  if (wants_commit()) close_part();
}

void Recording::close_part() {
  part_is_open_ = false;
  watching([this] { part_->close(); });
  // The floor stands for parts that have no gaps, and the journal for the others.
  const std::uint64_t floor =
      in_part_.incomplete.empty() ? in_part_.ids.first_missing(bookmark_.floor) : bookmark_.floor;
  if (keeps_bookmark_ && floor - bookmark_.floor != in_part_.ids.count()) journal_.add_part(in_part_);
  bookmark_.floor = floor;
  bookmark_.frames = bookmark_.frames.value_or(0) + part_->count();
  bookmark_.last_part_is_full = true;
  save_bookmark();
  set_status({kContinued, true, utc_now_ns()});
}

void Recording::close(Status stream_status) {
  if (!obstacle_.empty()) return;
  // An empty stream is a result too.
  const bool is_empty =
      bookmark_.parts == 0 || (part_is_open_ && bookmark_.samples.empty() && part_->count() == 0);
  if (is_empty && stream_status == Status::ok && kind_.can_be_empty) commit();
  watching([this] {
    if (std::exchange(part_is_open_, false)) close_last_part();
    check_full_parts();
  });
  if (master_) master_->close();
  store_last_gaps(stream_status);
  if (bookmark_.state == Bookmark::State::open) bookmark_.state = Bookmark::State::synced;
  bookmark_file_.update(bookmark_);
}

void Recording::close_last_part() {
  part_->stop_writing();
  const bool has_records = !bookmark_.samples.empty();
  for (const OutputFile* file : has_records ? part_->files() : std::vector<OutputFile*>())
    file->check_in_place();
  if (has_records && !last_part_is_ours())
    throw FramesLost(
        fmt::format("'{}' was written over while it was being recorded", place_->part(last_part()).string()));
  part_->close();
}

// Once the part is closed, as after a failure nothing more of it may be committed.
void Recording::store_last_gaps(Status stream_status) try {
  const std::vector<ListedGap> gaps = gaps_.take_below(UINT64_MAX);
  const auto changes = std::span(changes_).last(std::exchange(changes_after_part_, 0));
  if (gaps.size() + changes.size() > 0 && part_ && fs::exists(place_->files(last_part()).front()) &&
      last_part_is_ours())
    part_->add_last(gaps, changes);
  if (gaps.size() + changes.size() > 0 && master_ && master_->is_in_place()) master_->add_last(gaps, changes);
} catch (const std::exception& error) {
  if (stream_status != Status::failed) throw;
  log::debug("the last gaps were not stored: {}", error.what());
}

bool Recording::last_part_is_ours() const {
  const std::vector<fs::path> files = place_->files(last_part());
  for (std::size_t i = 0; i < bookmark_.samples.size(); ++i) {
    const fs::path& file = files[std::min(i, files.size() - 1)];
    if (std::error_code error;
        fs::file_size(file, error) > 0 && !error && !has_sample(file, bookmark_.samples[i]))
      return false;
  }
  return true;
}

void Recording::check_full_parts() {
  std::set<std::uint64_t> cut;
  for (std::uint64_t number = 0; number < full_parts() && kind_.records_per_part && !is_piped(); ++number) {
    // One that was found cut cannot pass for moved away.
    bool is_cut = bookmark_.cut_parts.contains(number);
    try {
      if (fs::exists(place_->files(number).front()))
        is_cut = make_part(number)->is_cut(bookmark_.frames.value_or(0) / full_parts());
    } catch (const std::exception& error) {
      log::debug("a part was moved away while it was checked: {}", error.what());
    }
    if (is_cut) cut.insert(number);
  }
  bookmark_.cut_parts = cut;
  if (cut.empty()) return;
  bookmark_.state = Bookmark::State::damaged;
  save_bookmark();
  throw FramesLost(fmt::format(
      "'{}' has been cut short since it was closed; put a whole copy back, or to begin anew move all the "
      "parts away and delete '{}'",
      place_->files(*cut.begin()).front().string(), Bookmark::path_beside(place_->part(0)).string()));
}

void Recording::set_status(RecordingStatus status) {
  status_is_old_ = false;
  if (is_piped()) return;
  // It has been moved away, or had nothing and was removed.
  if (!part_is_open_ && (!fs::exists(place_->files(last_part()).front()) || !last_part_is_ours())) {
    if (!bookmark_.last_part_is_full) fs::remove(status_path(place_->real_part(last_part())));
    return;
  }
  status.frames = bookmark_.committed;
  status.incomplete = incomplete_in_part_;
  status.changes = changes_;
  part_->set_status(status,
                    bookmark_.samples.empty() ? std::nullopt : std::optional(bookmark_.samples.front()));
}

void Recording::conclude(const StreamEnd& end) {
  if (!obstacle_.empty() || is_piped()) return;
  if (end.went_on_without) {
    bookmark_.state = std::max(bookmark_.state, Bookmark::State::disabled);
    bookmark_file_.update(bookmark_);
  }
  // One that came back with nothing new leaves a finished recording as it is.
  if (part_ && (end.finished || !status_is_old_ || !was_finished_)) {
    try {
      const RecordingStatus status{name_of(end.status), end.finished, utc_now_ns(), 0, 0, end.dropped};
      set_status(status);
      if (master_ && master_->is_in_place()) master_->set_status(status, std::nullopt);
    } catch (const std::exception&) {
      // As on a full disk. It still says that it is running.
      if (end.finished || bookmark_.last_part_is_full) throw;
    }
  }
  list_parts(0, true);
  if (bookmark_.parts == 0 && end.completed == 0 && !place_->found()) forget_stream();
  if (!place_->is_replacement() || (bookmark_.parts == 0 && end.status != Status::ok)) return;
  if (end.finished) return replace(end);
  if (fs::exists(place_->part(0)))
    log::warning("'{}' stays as it was, and the unfinished recording is '{}'", place_->final_part(0).string(),
                 place_->part(0).string());
}

const char* Recording::flaw_as_replacement(const StreamEnd& end) const {
  // Modules of an endless stream are not stopped at the same frame.
  const bool lost_a_module =
      !last_was_whole_ && (stream().expected_frames || partial_frames_ > whole_frames_);
  const bool lost_all = end.completed == 0 && !end.dropped.empty();
  if (!lost_a_module && !lost_all) return nullptr;
  const auto old = find_status(place_->final_part(0));
  if (old && (!old->finished || (old->incomplete > 0 && old->incomplete == old->frames))) return nullptr;
  return lost_a_module ? "lacks a band up to its end" : "has had every frame dropped";
}

void Recording::replace(const StreamEnd& end) {
  if (const char* flaw = flaw_as_replacement(end)) {
    // So that the next try begins anew.
    drop_bookmark();
    throw RunError(fmt::format("'{}' {}, so it has not replaced '{}'; if it should, move that away",
                               place_->part(0).string(), flaw, place_->final_part(0).string()));
  }
  place_->clear_final_names(bookmark_.parts);
  bookmark_.renaming = true;
  save_bookmark();
  finish_renaming();
  list_parts(0, true);
}

void Recording::finish_renaming() {
  const fs::path old_bookmark = Bookmark::path_beside(place_->part(0));
  if (place_->is_replacement()) place_->take_final_names(bookmark_.parts);
  // In one step, so that a crash never leaves two. A stream that cannot come back has none.
  std::error_code error;
  fs::rename(old_bookmark, Bookmark::path_beside(place_->part(0)), error);
  bookmark_.renaming = false;
  save_bookmark();
}

void Recording::forget_stream() {
  if (!keeps_bookmark_ || !obstacle_.empty()) return;
  // A band that an earlier process knew, and that has not come back yet, may still ask what became of it.
  const TextMap here = attributes_under(stream().attributes, kBandPrefix);
  for (std::size_t band = 0; band < kMaxPeers; ++band) {
    const std::string name = std::to_string(band);
    if ((last_missing_bands_ >> band & 1U) != 0 && bookmark_.bands.contains(name) && !here.contains(name))
      return;
  }
  drop_bookmark();
}

void Recording::drop_bookmark() {
  keeps_bookmark_ = false;
  std::error_code error;
  fs::remove(Bookmark::path_beside(place_->part(0)), error);
  fs::remove(Journal::path_beside(place_->part(0)), error);
}

void Recording::list_parts(std::uint64_t first, bool with_data_files) {
  const auto in_full = [](const fs::path& path) { return fs::absolute(path).lexically_normal(); };
  const auto output = [&](const fs::path& path, const fs::path& final_path) {
    return StepReport::Output{in_full(path), place_->is_replacement() ? in_full(final_path) : ""};
  };
  const std::scoped_lock lock(outputs_mutex_);
  if (first == 0) outputs_.clear();
  if (bookmark_.parts > 0 && place_->master())
    listed_master_ = output(*place_->master(), place_->final_master().value());
  for (std::uint64_t number = std::max(first, bookmark_.parts - std::min(bookmark_.parts, kMostListedParts));
       number < bookmark_.parts; ++number) {
    outputs_.push_back(output(place_->part(number), place_->final_part(number)));
    if (with_data_files && writes_ahead()) {
      for (const fs::path& file : own_data_files(place_->real_part(number)))
        outputs_.push_back({in_full(file)});
    }
    while (outputs_.size() > kMostListedParts) outputs_.pop_front();
  }
}

std::vector<StepReport::Output> Recording::outputs() const {
  const std::scoped_lock lock(outputs_mutex_);
  std::vector<StepReport::Output> all(outputs_.begin(), outputs_.end());
  if (listed_master_) all.insert(all.begin(), *listed_master_);
  return all;
}

}  // namespace framewire
