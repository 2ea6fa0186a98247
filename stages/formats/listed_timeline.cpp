// The timeline of framewire's own recordings, from their lists of stamps and gaps.
#include <fmt/core.h>

#include <algorithm>

#include "pipeline/base/core/log.h"
#include "stages/drop_reasons.h"
#include "stages/formats/timeline.h"

namespace framewire {
namespace {

/// Throws if a spreadsheet has kept only the first 15 digits of each time, or has sorted the rows.
void check_first_time(const Origin& part, std::uint64_t row, std::int64_t first_listed, std::int64_t listed) {
  if (!part.status || !part.status->first_time_ns || first_listed == part.status->first_time_ns) return;
  const std::int64_t recorded = *part.status->first_time_ns;
  const bool is_rounded =
      row == 0 && listed % 10 == 0 && std::abs(listed / 100'000 - recorded / 100'000) <= 1;
  if (!is_rounded && listed != recorded) return;
  throw_bad_file(
      ids_path(part.listed_as),
      fmt::format("{}, as by a spreadsheet: its first frame was recorded at {}; restore it, or move it "
                  "away to number the frames anew",
                  is_rounded ? "has had its times rounded" : "has had its rows sorted", recorded));
}

/// The parts of one recording that follow each other among the files.
class ListedRecording {
 public:
  /// Its frames are at `position` and after.
  ListedRecording(std::span<const Origin> parts, std::uint64_t position) : parts_(parts) {
    for (std::size_t index = 0; index < parts.size(); ++index) {
      const auto list = parts[index].read_stamps();
      read_frames(parts[index], *list, position, index > 0 && !follows(index));
      position += parts[index].frames;
      if (const std::uint64_t added =
              parts[index].elements / element_count(*parts[index].frame) - parts[index].frames)
        frames_.push_back({{frames_.back().ids.end(), added}, std::exchange(position, position + added)});
      list->read_gaps([&](const ListedGap& gap) { gaps_.push_back(gap); });
    }
    // A frame that is dealt again comes after later ones.
    if (is_dealt()) std::ranges::stable_sort(frames_, {}, [](const Frames& run) { return run.ids.first; });
    std::ranges::stable_sort(gaps_, {}, [](const ListedGap& gap) { return gap.ids.first; });
    std::uint64_t told = 0;
    for (ListedGap& gap : gaps_) {
      const std::uint64_t first = std::max(told, gap.ids.first);
      told = std::max(told, gap.ids.end());
      gap.ids = {first, told - first};
    }
    find_ends();
  }

  void add_to(Timeline& timeline) const {
    const std::string unlisted = unlisted_reason();
    timeline.go_to(first_, kNotRecorded);
    const bool rises =
        walk([&](std::uint64_t ids,
                 const std::string& reason) { timeline.add_gap(ids, reason.empty() ? unlisted : reason); },
             [&](Range positions) { timeline.add_frames(positions); });
    if (!rises)
      log::warning("'{}' has IDs that do not rise, and those are shifted to follow the last",
                   parts_.front().path.string());
  }

 private:
  struct Frames {
    Range ids;
    std::uint64_t position = 0;
    bool follows_a_missing_part = false;
  };

  bool is_dealt() const { return parts_.front().is_dealt; }

  bool follows(std::size_t index) const {
    const auto before = parts_[index - 1].status->part;
    return before && parts_[index].status->part == *before + 1;
  }

  void read_frames(const Origin& part, StampList& list, std::uint64_t position, bool follows_a_missing_part) {
    std::int64_t first_time = 0;
    std::uint64_t row = 0;
    for (const FrameStamp* stamp = nullptr;
         (row < part.frames || part.rows) && (stamp = list.at(row)) != nullptr; ++row) {
      if (row == 0) first_time = stamp->time_ns;
      check_first_time(part, row, first_time, stamp->time_ns);
      if (row >= part.frames) continue;
      if (row > 0 && frames_.back().ids.end() == stamp->id) {
        ++frames_.back().ids.count;
      } else {
        frames_.push_back({{stamp->id, 1}, position + row, row == 0 && follows_a_missing_part});
      }
    }
    const std::filesystem::path name = part.format == FileFormat::hdf5 ? part.path : ids_path(part.listed_as);
    if (row != part.rows.value_or(part.frames)) {
      throw_bad_file(
          name, fmt::format("lists {} frames, and {} were recorded; restore it, or move it away to number "
                            "the frames anew",
                            row, part.rows.value_or(part.frames)));
    }
    if (part.status && part.status->incomplete > 0 && !list.has_bands())
      throw_bad_file(name, "has lost its column 'missing_bands'; restore it");
  }

  /// The stream may have begun before its first frame, and gone on after its last.
  void find_ends() {
    const std::optional<FoundStatus>& opening = parts_.front().status;
    if (!frames_.empty()) {
      first_ = frames_.front().ids.first;
      end_ = frames_.back().ids.end();
    } else if (opening && opening->part.value_or(0) == 0) {
      first_ = end_ = std::min(opening->first_id.value_or(0), kEndOfIds);
    } else {
      // Its stream's frames are in earlier parts.
      return;
    }
    const Origin& last = parts_.back();
    const auto falls = [](const Frames& one, const Frames& next) { return next.ids.first < one.ids.end(); };
    if (!opening || (!is_dealt() && std::ranges::adjacent_find(frames_, falls) != frames_.end())) return;
    const auto first_id = first_ == 0 ? std::optional<std::uint64_t>(0) : opening->first_id;
    const std::uint64_t length = std::min(opening->expected_frames.value_or(kEndOfIds), kEndOfIds);
    // Else the list has been given other IDs since.
    if (first_id > first_ || end_ - first_id.value_or(first_) > length) return;
    if (first_id && opening->part.value_or(0) == 0) first_ = *first_id;
    if (last.status->status == kContinued || last.frames < last.status->frames) return;
    if (!gaps_.empty()) end_ = std::max(end_, gaps_.back().ids.end());
    has_ledger_ = last.status->finished && last.status->dropped && (opening->expected_frames || first_id);
    if (has_ledger_ && first_id && opening->expected_frames) end_ = std::max(end_, *first_id + length);
  }

  /// Gives the gaps and frames in turn, with no reason for a gap that is not listed. Says whether IDs rise.
  template <class OnGap, class OnFrames>
  bool walk(OnGap on_gap, OnFrames on_frames) const {
    std::uint64_t next = first_;
    const auto pass_to = [&](std::uint64_t end, const std::string& unlisted) {
      auto gap =
          std::ranges::upper_bound(gaps_, next, {}, [](const ListedGap& one) { return one.ids.end(); });
      for (; next < end && gap != gaps_.end() && gap->ids.first < end; ++gap) {
        const std::uint64_t first = std::max(next, gap->ids.first);
        on_gap(first - next, unlisted);
        next = std::min(end, gap->ids.end());
        on_gap(next - first, gap->reason);
      }
      if (next < end) on_gap(end - next, unlisted);
    };
    bool rises = true;
    for (const Frames& run : frames_) {
      rises &= run.ids.first >= next;
      if (run.ids.first > next)
        pass_to(run.ids.first, run.follows_a_missing_part && !is_dealt() ? kMissingPart : "");
      on_frames(Range{run.position, run.ids.count});
      next = run.ids.end();
    }
    pass_to(end_, "");
    return rises;
  }

  /// What the stream's totals leave for the gaps that are not listed, if that is certain.
  std::string unlisted_reason() const {
    if (is_dealt()) return kOtherReceiver;
    if (!has_ledger_) return kNotRecorded;
    std::map<std::string, std::uint64_t> unexplained = *parts_.back().status->dropped;
    std::uint64_t unlisted = 0;
    walk(
        [&](std::uint64_t ids, const std::string& reason) {
          unlisted += reason.empty() ? ids : 0;
          if (const auto left = unexplained.find(reason); left != unexplained.end())
            left->second -= std::min(left->second, ids);
        },
        [](Range /*positions*/) {});
    std::erase_if(unexplained, [](const auto& entry) { return entry.second == 0; });
    // As over a link, what was completed and is not there can only have been withheld.
    if (unexplained.empty()) return kVetoed;
    const bool is_certain = unexplained.size() == 1 && unexplained.begin()->second == unlisted;
    return is_certain ? plain_reason(unexplained.begin()->first) : kNotRecorded;
  }

  std::span<const Origin> parts_;
  std::vector<Frames> frames_;
  /// In order, and with no ID twice.
  std::vector<ListedGap> gaps_;
  std::uint64_t first_ = 0;
  std::uint64_t end_ = 0;
  /// Whether the last part says what became of all the stream's frames.
  bool has_ledger_ = false;
};

}  // namespace

Timeline listed_timeline(std::span<const Origin> origins, std::uint64_t elements) {
  const auto is_listed = [](const Origin& origin) {
    return !origin.listed_as.empty() && (origin.frames > 0 || origin.has_only_gaps);
  };
  for (std::size_t i = 1; i < origins.size(); ++i) check_not_of_one_master(origins[i - 1], origins[i]);
  Timeline timeline;
  std::uint64_t position = 0;
  while (!origins.empty()) {
    std::size_t count = 1;
    while (count < origins.size() && is_listed(origins[0]) && is_listed(origins[count]) &&
           of_one_recording(origins[count - 1], origins[count]))
      ++count;
    std::uint64_t frames = 0;
    for (const Origin& origin : origins.first(count)) frames += origin.elements / elements;
    if (is_listed(origins[0])) {
      ListedRecording(origins.first(count), position).add_to(timeline);
    } else {
      timeline.add_frames({position, frames});
    }
    position += frames;
    origins = origins.subspan(count);
  }
  return timeline;
}

}  // namespace framewire
