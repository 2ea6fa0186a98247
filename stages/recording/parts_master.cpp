#include "stages/recording/parts_master.h"

#include <fmt/core.h>

#include <cmath>

#include "pipeline/base/core/log.h"
#include "stages/attribute_names.h"
#include "stages/formats/hdf5/recorded.h"
#include "stages/formats/input_file.h"
#include "stages/formats/iso_time.h"
#include "stages/recording/master_files.h"

namespace framewire {
namespace {

namespace fs = std::filesystem;

/// No frame is lost with it.
template <class Work>
void losing_only_the_master(Work work) try {
  work();
} catch (const FramesLost& error) {
  throw RunError(
      fmt::format("{}; the parts are whole, and it is made again when the stream goes on", error.what()));
}

}  // namespace

bool PartsMaster::is_in_place() const {
  const hdf5::Ties found = hdf5::read_ties(path_);
  return found.writers && found.start_time == iso_time(stream_.started_ns);
}

std::vector<hdf5::MappedFile> PartsMaster::keep_what_is_whole(std::uint64_t frames, bool may_have_holes) {
  if (fs::exists(path_) && !is_in_place() && !hdf5::read_ties(path_).is_cut)
    throw_bad_file(path_, "is not the master of the recording that goes on; move it");
  reopen(may_have_holes);
  std::vector<hdf5::MappedFile> mapped = hdf5::read_ties(path_).mapped;
  const auto unheeded = [](std::uint64_t /*frames*/) {};
  try {
    keep_whole({!mapped.empty(), may_have_holes, unheeded}, frames);
  } catch (const InputError& error) {
    log::debug("the master is made anew: {}", error.what());
    keep_whole({false, false, unheeded});
  }
  std::erase_if(mapped, [this](const hdf5::MappedFile& part) { return part.first >= count(); });
  return mapped;
}

void PartsMaster::catch_up(std::uint64_t parts, const PathOfPart& path_of, std::uint64_t frames,
                           bool may_have_holes) {
  const std::vector<hdf5::MappedFile> kept = keep_what_is_whole(frames, may_have_holes);
  RangeSet gaps;
  std::vector<KeyChange> changes;
  if (count() > 0) {
    status_is_old_ = true;
    incomplete_ = count_incomplete();
    read_gaps([&](const ListedGap& gap) { gaps.insert(gap.ids); });
    if (const auto status = find_status(path_)) changes = status->changes;
  }
  for (std::uint64_t number = 0; number < parts; ++number) {
    const fs::path part = path_of(number);
    const std::uint64_t first = number < kept.size() ? kept[number].first : count();
    writer().deal(first, {name_in_master(path_, part)});
    if (number + 1 < kept.size()) continue;
    const auto status = find_status(part);
    if (!status) continue;
    add_stamps(part, status->fields, count() - first);
    hdf5::read_gaps(part, [&](const ListedGap& gap) {
      for (const Range& ids : gaps.missing_from(gap.ids)) writer().add_gap({ids, gap.reason});
    });
    for (const KeyChange& change : status->changes) {
      if (std::ranges::find(changes, change) == changes.end()) add_change(changes.emplace_back(change));
    }
  }
  if (count() != frames) {
    close();
    throw_bad_file(path_,
                   "lacks frames of parts that have been moved away; put those back, or leave out 'master'");
  }
  if (count() > 0) commit();
}

void PartsMaster::add_stamps(const fs::path& part, const std::vector<Field>& recorded,
                             std::uint64_t first_row) {
  std::vector<Field> fields = stream_.fields;
  std::erase_if(fields,
                [&](const Field& one) { return may_be_unrecorded(one) && !find_field(recorded, one.name); });
  const auto stamps = hdf5::read_stamps(part, fields);
  for (std::uint64_t row = first_row; stamps->at(row) != nullptr; ++row) {
    const FrameStamp& stored = *stamps->at(row);
    FrameStamp stamp{stored.id, stored.time_ns};
    for (const Field& field : stream_.fields) {
      const auto column = find_field(stamps->fields(), field.name);
      stamp.fields.push_back(column ? stored.fields.at(*column) : Number(NAN).as(field.dtype));
    }
    NexusPart::append(stamp, nullptr);
    incomplete_ += missing_bands_of(stream_.fields, stamp) != 0 ? 1 : 0;
  }
}

void PartsMaster::begin_part(const fs::path& part, std::uint64_t number) {
  // Of the 1,024 that a process usually may.
  constexpr std::uint64_t kMostOpenFiles = 900;
  const std::uint64_t writers = layout_.writers.value();
  if ((number + 1) * (writers > 1 ? writers + 1 : 1) > kMostOpenFiles && !std::exchange(has_warned_, true)) {
    log::warning(
        "'{}' has over {} files. h5py and silx keep them all open, and show zeros for any beyond 'ulimit "
        "-n'; "
        "raise that to read it, or use a larger 'frames_per_file'",
        path_.string(), kMostOpenFiles);
  }
  writer().deal(count(), {name_in_master(path_, part)});
}

void PartsMaster::append(const FrameStamp& frame, const std::byte* data) {
  if (status_is_old_) set_status({}, std::nullopt);
  losing_only_the_master([&] { NexusPart::append(frame, data); });
  incomplete_ += missing_bands_of(stream_.fields, frame) != 0 ? 1 : 0;
}

void PartsMaster::commit() {
  losing_only_the_master([this] { NexusPart::commit(); });
}

void PartsMaster::close() {
  losing_only_the_master([this] {
    for (const OutputFile* file : files()) file->check_in_place();
    NexusPart::close();
  });
}

void PartsMaster::set_status(const RecordingStatus& status, const std::optional<FileSample>& sample) {
  status_is_old_ = false;
  RecordingStatus own = status;
  own.incomplete = std::min(incomplete_, count());
  NexusPart::set_status(own, sample);
}

}  // namespace framewire
