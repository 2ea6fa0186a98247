// How a Recording goes on with what an earlier process has left, and finds what has been lost of that.
#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/log.h"
#include "stages/formats/input_file.h"
#include "stages/recording/recorded_rows.h"
#include "stages/recording/recording.h"

namespace framewire {
namespace {

constexpr const char* kCannotBeSentAgain =
    ", and the sender no longer has those frames; if it reads a file, start it again too";

}  // namespace

void Recording::take_up() try {
  const std::optional<Bookmark> found = place_->found();
  if (!found) {
    recorded_before_.doubt = stream().gated || !kind_.one_record_a_frame ? Doubt::none : Doubt::blank;
    // Of several receivers, this one may have had no share so far.
    if (stream().continued && !stream().attributes.contains(kDealtAttribute))
      note_loss(
          fmt::format("'{}' is gone with its bookmark, or was not begun with this stream, as after a change "
                      "to an earlier node's steps or maps",
                      place_->part(0).string()));
    return;
  }
  bookmark_ = *found;
  recorded_before_.bands = found->bands;
  if (bookmark_.renaming) finish_renaming();
  journal_ = Journal(place_->part(0));
  const std::string name = place_->part(bookmark_.parts > 0 ? last_part() : 0).string();
  take_up_full_parts();
  if (found->outlived_its_host())
    note_loss(fmt::format("this host stopped before all of '{}' was on disk", name));
  if (found->state >= Bookmark::State::disabled)
    note_loss(fmt::format("'{}' lacks frames that were acknowledged", name));
  if (bookmark_.parts > 0) log::info("takes up the unfinished recording '{}'", name);
  if (bookmark_.parts > 0) take_up_last_part();
  if (kind_.lists_gaps) take_up_gaps();
  if (bookmark_.parts > 0 && place_->master()) take_up_master();
  // Until new frames are in it, a later process must know of the loss too.
  bookmark_.state = recorded_before_.doubt == Doubt::none ? Bookmark::State::open : Bookmark::State::disabled;
  if (part_is_open_ && bookmark_.committed == 0) part_->set_status({}, std::nullopt);
  recorded_before_.finished = was_finished_;
  if (wants_commit()) close_part();
} catch (const FramesLost& error) {
  obstacle_ = error.what();
} catch (const InputError& error) {
  if (!stream().continued) throw;
  obstacle_ = error.what();
}

void Recording::note_loss(const std::string& what) {
  if (stream().continued) throw FramesLost(what + kCannotBeSentAgain);
  if (std::exchange(recorded_before_.doubt, Doubt::lost_frames) == Doubt::none)
    log::warning("{}; those frames are asked for again", what);
}

void Recording::take_up_full_parts() {
  const std::uint64_t first_id = stream().first_id;
  recorded_before_.ids.insert({first_id, std::max(bookmark_.floor, first_id) - first_id});
  if (!bookmark_.frames) {
    // An earlier release kept no journal.
    for (std::uint64_t number = 0; number < full_parts(); ++number)
      make_part(number)->read_ids(recorded_before_);
    if (full_parts() > 0) journal_.add_part(recorded_before_);
    bookmark_.frames = full_parts() * kind_.records_per_part.value_or(0);
  }
  check_full_parts();
  journal_.read(stream(), recorded_before_);
  records_before_ = bookmark_.frames.value_or(0);
}

void Recording::take_up_last_part() {
  const std::filesystem::path path = place_->part(last_part());
  part_ = make_part(last_part());
  const auto old_status = find_status(path);
  status_is_old_ = true;
  was_finished_ =
      old_status && old_status->finished && !old_status->status.empty() && old_status->status != kContinued;
  incomplete_in_part_ = old_status ? old_status->incomplete : 0;
  if (old_status) changes_ = old_status->changes;
  for (const KeyChange& change : changes_) {
    reset_keys_.insert(change.key);
    if (change.value.empty()) reset_keys_.erase(change.key);
  }
  if (bookmark_.last_part_is_full) return;

  if (!last_part_is_ours()) throw_bad_file(path, "is not the recording that was begun there; move it");
  if (!bookmark_.samples.empty() && !exists(place_->files(last_part()).front())) {
    note_loss(fmt::format("'{}' is gone", path.string()));
    bookmark_.samples.clear();
  }
  const auto on_counted = [&](std::uint64_t records) {
    if (records >= bookmark_.committed) return;
    was_finished_ = false;
    note_loss(fmt::format("'{}' has only {} of the {} {} that were recorded in it", path.string(), records,
                          bookmark_.committed, kind_.one_record_a_frame ? "frames" : "rows"));
  };
  part_->take_up({!bookmark_.samples.empty(),
                  bookmark_.outlived_its_host() || bookmark_.state == Bookmark::State::damaged, on_counted},
                 in_part_);
  part_is_open_ = true;
  bookmark_.committed = part_->count();
  if (part_->count() == 0) bookmark_.samples.clear();
  records_before_ += part_->count();

  recorded_before_.ids.insert_all(in_part_.ids);
  incomplete_in_part_ = 0;
  for (const auto& [missing_bands, ids] : in_part_.incomplete) {
    recorded_before_.incomplete[missing_bands].insert_all(ids);
    incomplete_in_part_ += ids.count();
  }
  if (!kind_.records_per_part) in_part_ = {};
}

void Recording::take_up_gaps() {
  // A sender that has lived on tells only of its latest gaps again.
  const std::size_t most_runs = needs_every_id(stream()) ? SIZE_MAX : std::size_t{8} * kMaxSlots;
  for (std::uint64_t number = 0; number < bookmark_.parts; ++number) {
    make_part(number)->read_gaps([&](const ListedGap& gap) {
      gaps_.note_stored(gap.ids);
      gaps_.limit_stored(most_runs);
    });
  }
  // These were still waiting for a frame.
  journal_.read_drops(recorded_before_.ids.end(), [this](const ListedGap& gap) { gaps_.note(gap); });
}

void Recording::take_up_master() {
  master_.emplace(place_->master().value(), stream(), kind_.master_layout)
      .catch_up(
          bookmark_.parts, [this](std::uint64_t number) { return place_->real_part(number); },
          records_before_, place_->found()->outlived_its_host());
}

void Recording::check_earlier(std::uint64_t completed) {
  if (!obstacle_.empty()) throw FramesLost(obstacle_);
  const bool is_sparse = stream().gated || !kind_.one_record_a_frame;
  const bool may_lack_them =
      is_sparse ? place_->found() || !stream().continued : completed <= records_before_;
  if (is_piped() || completed == 0 || may_lack_them) return;
  watching([&] {
    throw FramesLost(fmt::format("the sender has had {} frames acknowledged, and '{}' has only {}{}",
                                 completed, place_->part(0).string(), records_before_, kCannotBeSentAgain));
  });
}

}  // namespace framewire
