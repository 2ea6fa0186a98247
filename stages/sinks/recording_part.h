#pragma once

#include "pipeline/step/recording_sink.h"
#include "stages/formats/file_format.h"
#include "stages/formats/hdf5/skeleton.h"
#include "stages/sinks/bookmark.h"

namespace framewire {

/// The file of IDs and times that goes with a file of frames.
std::filesystem::path ids_path(const std::filesystem::path& frames_path);
/// All the files of the part at `path`, the frames first.
std::vector<std::filesystem::path> files_of_part(const std::filesystem::path& path, FileFormat format);

/// The files that hold one part of a recording.
class RecordingPart {
 public:
  virtual ~RecordingPart() = default;

  /// The parts before it have every frame below `floor`.
  virtual void create(std::uint64_t floor, bool overwrite, const RunControl& control) = 0;
  /// Goes on with what a process that died has left: keeps the frames that are whole and have their IDs,
  /// and adds those to `kept`.
  virtual void take_up(RecordedFrames& kept) = 0;

  virtual void append(const FrameStamp& frame, const std::byte* data) = 0;
  virtual void commit() = 0;
  virtual void close() = 0;
  virtual std::uint64_t count() const = 0;
};

// Each makes part `number` of the recording of `bookmark`, which must outlive it.
/// A file of frames, and beside it the file of their IDs and times. `most_frames` is nothing for BigTIFF.
std::unique_ptr<RecordingPart> make_listed_part(Bookmark& bookmark, std::uint64_t number, FileFormat format,
                                                std::optional<std::uint64_t> most_frames);
std::unique_ptr<RecordingPart> make_nexus_part(Bookmark& bookmark, std::uint64_t number,
                                               hdf5::RecordingLayout layout);

/// Adds the IDs in an HDF5 recording to `frames`. A file that is missing has none.
void read_nexus_ids(const std::filesystem::path& path, const StreamInfo& stream, RecordedFrames& frames);

}  // namespace framewire
