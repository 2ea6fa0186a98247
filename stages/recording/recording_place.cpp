#include "stages/recording/recording_place.h"

#include <fmt/core.h>

#include <climits>

#include "pipeline/base/core/log.h"
#include "pipeline/base/core/random.h"
#include "stages/formats/file_list.h"
#include "stages/formats/hdf5_writer/frame_map.h"
#include "stages/formats/output_file.h"
#include "stages/formats/stamp_list.h"
#include "stages/recording/journal.h"
#include "stages/recording/master_files.h"

namespace framewire {
namespace {

namespace fs = std::filesystem;

OutputPath tagged(const OutputPath& path, std::string_view tag) {
  return path.with_suffix(std::string(kUnfinishedMark).append(tag));
}

OutputPath with_any_tag(const OutputPath& path) {
  return tagged(path, std::string(kUnfinishedTagLength, OutputPath::kAnyCharacter));
}

std::string new_tag() { return fmt::format("{:016x}", random_identity()).substr(16 - kUnfinishedTagLength); }

/// The longest name that is made from it is that of its status, while that is being replaced.
void check_room_in_name(const fs::path& file, bool overwrite, const char* key) {
  const std::size_t most =
      NAME_MAX - kStatusSuffix.size() - 2 - (overwrite ? kUnfinishedMark.size() + kUnfinishedTagLength : 0);
  if (file.filename().native().size() > most)
    throw KeyError(key, fmt::format("the name of '{}' is over {} bytes; shorten it", file.string(), most));
}

/// Those of the first of `parts`, and any that go when an old master there is replaced.
std::vector<fs::path> data_files_in_use(std::span<const fs::path> parts, const Spread& spread,
                                        const StreamInfo* stream, bool overwrite) {
  const fs::path& path = parts.front();
  std::error_code error;
  std::vector<fs::path> files = spread.data_files(recorded_name(path), stream, 0);
  for (const fs::path& old : overwrite ? own_data_files(recorded_name(path)) : std::vector<fs::path>()) {
    if (std::ranges::none_of(files, [&](const fs::path& file) { return fs::equivalent(file, old, error); }))
      files.push_back(old);
  }
  // The search for parts can have found one.
  std::erase_if(files, [&](const fs::path& file) { return fs::equivalent(file, parts.back(), error); });
  return files;
}

}  // namespace

RecordingPlace::RecordingPlace(const OutputPath& path, StreamInfo stream, bool overwrite,
                               FilesOfPart files_of, Spread spread)
    : final_(path.fit_for(stream)),
      stream_(std::move(stream)),
      files_of_(std::move(files_of)),
      spread_(std::move(spread)) {
  std::string change;
  for (const OutputPath& named : {path, path.told_apart()}) {
    if (!stream_.resumable) break;
    if (find_bookmark(named, false, change) || (overwrite && find_bookmark(named, true, change))) return;
  }
  // A source that still has every frame can begin again, and the recording will be of one kind.
  if (!change.empty() && stream_.continued)
    throw InputError(change +
                     ", and the sender no longer has its first frames; put that back, or begin anew");
  if (std::error_code error; !change.empty() && !overwrite && fs::exists(files(0).front(), error))
    throw InputError(change + ", and that file exists already; put that back to go on with it, or move it");
  // Such as a/b and a_b.
  const auto other = find_status(final_part(0));
  if (other && !other->stream_name.empty() &&
      final_.distinguishes(stream_, other->stream_name, other->metadata))
    final_ = path.told_apart();
}

bool RecordingPlace::find_bookmark(const OutputPath& path, bool as_draft, std::string& change) {
  const OutputPath sought = as_draft ? with_any_tag(path) : path;
  std::vector candidates = sought.existing_at_other_times(stream_, Bookmark::path_beside);
  if (!as_draft) candidates.insert(candidates.begin(), Bookmark::path_beside(resolve(path, 0)));
  for (const fs::path& candidate : candidates) {
    auto bookmark = Bookmark::load(candidate);
    if (!bookmark || !bookmark->is_of(stream_)) continue;
    StreamInfo begun = stream_;
    begun.started_ns = bookmark->started_ns;
    begun.earlier_that_second = bookmark->earlier_that_second;
    const std::string name = candidate.filename();
    const std::string tag =
        as_draft ? name.substr(name.rfind(kUnfinishedMark) + kUnfinishedMark.size(), kUnfinishedTagLength)
                 : "";
    const OutputPath own = as_draft ? tagged(path, tag) : path;
    const fs::path first = own.resolve(&begun).value_or("");
    // A wildcard for the time can match other names too.
    if (std::error_code error; !fs::equivalent(candidate, Bookmark::path_beside(first), error)) continue;
    if (const auto changed = bookmark->change_in(stream_)) {
      change = fmt::format("{} changed since '{}' was begun", *changed, first.string());
      continue;
    }
    final_ = path;
    tag_ = tag;
    stream_ = std::move(begun);
    found_ = std::move(bookmark);
    return true;
  }
  return false;
}

OutputPath RecordingPlace::named(const std::string& tag) const {
  return tag.empty() ? final_ : tagged(final_, tag);
}

std::optional<fs::path> RecordingPlace::master_named(const std::string& tag) const {
  if (!spread_.master) return std::nullopt;
  const OutputPath path =
      final_.is_told_apart() ? spread_.master->told_apart() : spread_.master->fit_for(stream_);
  return recorded_name(resolve(tag.empty() ? path : tagged(path, tag), 0));
}

void RecordingPlace::check_data_names(std::uint64_t number, bool overwrite) const {
  const fs::path final_name = recorded_name(final_part(number));
  const std::vector<fs::path> files = spread_.data_files(final_name, &stream_, number);
  for (const fs::path& file : files) {
    if (std::error_code error; !overwrite && fs::exists(fs::symlink_status(file, error))) throw_exists(file);
  }
  check_replaceable(final_name, files);
}

bool RecordingPlace::step_aside() {
  if (is_replacement()) return false;
  std::vector<std::uint64_t> old = final_.existing_parts(stream_);
  if (std::error_code error; old.empty() && !fs::exists(final_master().value_or(""), error)) return false;
  if (old.empty()) old.push_back(0);
  if (const auto master = final_master(); master && OutputFile::is_being_recorded(*master))
    throw_being_recorded(*master);
  for (const std::uint64_t number : {old.front(), old.back()}) {
    if (OutputFile::is_being_recorded(files_of_(final_part(number)).front()))
      throw_being_recorded(final_part(number));
  }
  tag_ = new_tag();
  return true;
}

void RecordingPlace::check_no_other_replacement() const {
  const auto as_it_is = [](const fs::path& path) { return path; };
  for (const fs::path& other : with_any_tag(final_).existing_at_other_times(stream_, as_it_is)) {
    if (!final_.has_time() && OutputFile::is_being_recorded(files_of_(other).front()))
      throw_being_recorded(other);
  }
}

std::vector<fs::path> RecordingPlace::all_files(const fs::path& part) const {
  std::vector<fs::path> files = files_of_(part);
  files.push_back(status_path(part));
  files.push_back(gaps_path(part));
  return files;
}

void RecordingPlace::clear_beside(const fs::path& part) const {
  for (const fs::path& file : files_of_(part)) remove_status_and_lists(file);
}

void RecordingPlace::clear_final_names(std::uint64_t parts) const {
  const fs::path others_path = Bookmark::path_beside(final_part(0));
  if (const auto other = Bookmark::load(others_path); other && other->parts > 0 && !other->is_of(stream_)) {
    const fs::path last = final_part(other->parts - 1);
    const auto status = find_status(last);
    if (fs::exists(last) &&
        (!status || !status->finished || status->status.empty() || status->status == kContinued)) {
      const std::string tag = new_tag();
      const OutputPath aside = named(tag);
      move("", tag, other->parts);
      move_over(others_path, Bookmark::path_beside(resolve(aside, 0)));
      log::warning("another stream's unfinished recording is kept as '{}'", resolve(aside, 0).string());
    }
  }
  // Before any of its parts go.
  if (const auto old = final_master(); old && fs::exists(master().value())) {
    copy_permissions(*old, master().value());
    remove_recording(link_chain(*old).back());
  }
  fs::remove(others_path);
  fs::remove(Journal::path_beside(final_part(0)));
  bool warned = false;
  for (const std::uint64_t number : final_.existing_parts(stream_)) {
    if (number < parts && fs::exists(files(number).front())) continue;
    const std::vector<fs::path> old = all_files(final_part(number));
    if (number >= parts && !find_status(final_part(number)) && !fs::exists(old[1])) {
      if (!std::exchange(warned, true)) {
        log::warning("'{}'{} an earlier stream's, or not framewire's: this stream had no frames for it",
                     final_part(number).string(), final_.has_part() ? " and any later parts are" : " is");
      }
      continue;
    }
    for (const fs::path& file : old) remove_recording(file);
  }
}

void RecordingPlace::take_final_names(std::uint64_t parts) {
  move(tag_, "", parts);
  tag_.clear();
  sync_folder_of(final_part(0));
  if (const auto path = master()) sync_folder_of(*path);
}

/// The parts' master is hidden while they change their names.
void RecordingPlace::move(const std::string& from_tag, const std::string& to_tag, std::uint64_t parts) const {
  const std::optional<fs::path> from = master_named(from_tag);
  const hdf5::Ties found = from ? hdf5::read_ties(*from) : hdf5::Ties();
  // At the final name it may be any recording's.
  if (found.writers &&
      (!from_tag.empty() || found.start_time == hdf5::read_ties(final_part(parts - 1)).start_time))
    fs::rename(*from, hidden_name(*from));
  move_parts(named(from_tag), named(to_tag), parts);
  if (!from || !fs::exists(hidden_name(*from))) return;
  const fs::path to = master_named(to_tag).value();
  hdf5::Ties ties = hdf5::read_ties(hidden_name(*from));
  for (std::size_t number = 0; number < ties.mapped.size(); ++number)
    ties.mapped[number].name = name_in_master(to, recorded_name(resolve(named(to_tag), number)));
  hdf5::FrameMap::rewrite(hidden_name(*from), ties);
  move_over(hidden_name(*from), to);
}

void RecordingPlace::move_parts(const OutputPath& from, const OutputPath& to, std::uint64_t parts) const {
  for (std::uint64_t number = 0; number < parts; ++number) {
    const std::vector<fs::path> sources = all_files(resolve(from, number));
    const bool is_unmoved = fs::exists(sources[0]);
    if (is_unmoved) clear_beside(resolve(to, number));
    const std::vector<fs::path> targets = all_files(recorded_name(resolve(to, number)));
    // SigMF's metadata has IDs too.
    for (std::size_t i = 1; i < targets.size() && is_unmoved; ++i) fs::remove(link_chain(targets[i]).back());
    move_recording(sources[0], targets[0]);
    for (std::size_t i = 1; i < sources.size(); ++i) {
      if (fs::exists(sources[i])) move_over(sources[i], targets[i]);
    }
  }
  const fs::path journal = Journal::path_beside(resolve(from, 0));
  if (fs::exists(journal)) move_over(journal, Journal::path_beside(resolve(to, 0)));
}

std::vector<FileUse> recording_files(const StepConfig& config, const StreamInfo* stream,
                                     const FilesOfPart& files_of, const Spread& spread) {
  const auto pattern = config.options.find<OutputPath>("path");
  if (!pattern) return {};
  const bool overwrite = config.options.get<bool>("overwrite");
  bool may_exist = overwrite;
  std::optional<RecordingPlace> place;
  const std::vector<fs::path> parts = blaming_key("path", [&] {
    std::error_code error;
    if (stream == nullptr) {
      // Before a stream has come, any bookmark may turn out to be its own.
      may_exist |= fs::exists(Bookmark::path_beside(pattern->resolve(nullptr).value_or("")), error);
      return pattern->first_and_existing(nullptr);
    }
    place.emplace(*pattern, *stream, may_exist, files_of, spread);
    may_exist |= place->found() && place->found()->parts > 0;
    if (stream->continued && !place->found() && fs::is_regular_file(place->part(0), error)) {
      throw InputError(
          fmt::format("the sender goes on with a stream whose start it no longer has, and '{}' "
                      "is not that stream's unfinished recording; move the file, or begin anew",
                      place->part(0).string()));
    }
    return place->final_path().first_and_existing(&place->stream());
  });
  std::vector<FileUse> files;
  const auto add = [&](const char* key, const fs::path& file) {
    files.push_back({key, file, may_exist ? FileUse::Access::replace : FileUse::Access::create});
  };
  for (const fs::path& part : parts) {
    check_room_in_name(part, overwrite, "path");
    for (const fs::path& file : files_of(part)) add("path", file);
  }
  if (!parts.empty()) {
    const char* key = spread.folders.empty() ? "path" : "folders";
    const auto data = blaming_key(
        key, [&] { return data_files_in_use(parts, spread, place ? &place->stream() : nullptr, overwrite); });
    for (const fs::path& file : data) add(key, file);
  }
  const auto master = blaming_key("master", [&] {
    if (place) return place->final_master();
    return spread.master ? spread.master->resolve(nullptr) : std::nullopt;
  });
  if (master) {
    check_room_in_name(*master, overwrite, "master");
    add("master", *master);
  }
  return files;
}

}  // namespace framewire
