#pragma once

#include "stages/formats/recording_links.h"
#include "stages/recording/bookmark.h"
#include "stages/recording/spread.h"

namespace framewire {

/// All the files of the part at a path, its frames or rows first.
using FilesOfPart = std::function<std::vector<std::filesystem::path>(const std::filesystem::path&)>;

/// Where one stream's recording is. One that replaces another has a name of its own until it has ended well.
class RecordingPlace {
 public:
  /// Finds the stream's unfinished recording, or else a name that is not another stream's. Changes nothing.
  /// Throws an InputError if the stream can go on only with frames that would be processed in another way.
  RecordingPlace(const OutputPath& path, StreamInfo stream, bool overwrite, FilesOfPart files_of,
                 Spread spread);

  /// With the time at which the recording was first begun.
  const StreamInfo& stream() const { return stream_; }
  /// The stream's own, as it was found.
  const std::optional<Bookmark>& found() const { return found_; }
  const OutputPath& final_path() const { return final_; }
  bool is_replacement() const { return !tag_.empty(); }

  std::filesystem::path part(std::uint64_t number) const { return resolve(named(tag_), number); }
  std::filesystem::path final_part(std::uint64_t number) const { return resolve(final_, number); }
  /// Where a link of that name leads.
  std::filesystem::path real_part(std::uint64_t number) const { return recorded_name(part(number)); }
  std::vector<std::filesystem::path> files(std::uint64_t number) const {
    return files_of_(real_part(number));
  }
  /// That of the parts, if they have one.
  std::optional<std::filesystem::path> master() const { return master_named(tag_); }
  std::optional<std::filesystem::path> final_master() const { return master_named(""); }
  /// Before a part is begun. Throws an InputError if its data files' names are not free, now or at the end.
  void check_data_names(std::uint64_t number, bool overwrite) const;
  /// Before frames are put at `part`, so that they are never found with the IDs of others, by any name.
  void clear_beside(const std::filesystem::path& part) const;

  /// Before the first part: makes it a replacement if there is anything to replace. Says whether it did.
  bool step_aside();
  /// Throws an InputError if one is being written, as by another host.
  void check_no_other_replacement() const;
  /// Removes the recordings that no part of ours will take the place of. Another stream's unfinished
  /// recording is kept whole, as that stream's replacement of ours.
  void clear_final_names(std::uint64_t parts) const;
  /// Moves the parts and the journal, but not the bookmark. It can be done again after a crash.
  void take_final_names(std::uint64_t parts);

 private:
  std::filesystem::path resolve(const OutputPath& path, std::uint64_t number) const {
    return path.resolve(&stream_, number).value_or("");
  }
  /// With a replacement's tag, or with none as it is in the end.
  OutputPath named(const std::string& tag) const;
  std::optional<std::filesystem::path> master_named(const std::string& tag) const;
  bool find_bookmark(const OutputPath& path, bool as_draft, std::string& change);
  std::vector<std::filesystem::path> all_files(const std::filesystem::path& part) const;
  void move(const std::string& from_tag, const std::string& to_tag, std::uint64_t parts) const;
  void move_parts(const OutputPath& from, const OutputPath& to, std::uint64_t parts) const;

  OutputPath final_;
  std::string tag_;
  StreamInfo stream_;
  FilesOfPart files_of_;
  Spread spread_;
  std::optional<Bookmark> found_;
};

/// The files that a recording step would write, and whether it may find them there.
std::vector<FileUse> recording_files(const StepConfig& config, const StreamInfo* stream,
                                     const FilesOfPart& files_of, const Spread& spread = {});

}  // namespace framewire
