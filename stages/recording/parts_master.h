#pragma once

#include "stages/recording/nexus_part.h"

namespace framewire {

/// The master of a recording's parts. It commits after the part does, and holds nothing that they do not. So
/// what it lacks after a crash is taken from them.
class PartsMaster final : public NexusPart {
 public:
  using PathOfPart = std::function<std::filesystem::path(std::uint64_t)>;
  using NexusPart::NexusPart;

  /// Makes it show the `frames` that so many `parts` have, whatever is there of it.
  void catch_up(std::uint64_t parts, const PathOfPart& path_of, std::uint64_t frames, bool may_have_holes);
  void begin_part(const std::filesystem::path& part, std::uint64_t number);
  /// Whether the file at its path is this recording's master.
  bool is_in_place() const;

  void append(const FrameStamp& frame, const std::byte* data) override;
  void commit() override;
  void close() override;
  void set_status(const RecordingStatus& status, const std::optional<FileSample>& sample) override;

 private:
  /// Returns the parts that it still has frames of.
  std::vector<hdf5::MappedFile> keep_what_is_whole(std::uint64_t frames, bool may_have_holes);
  void add_stamps(const std::filesystem::path& part, const std::vector<Field>& recorded,
                  std::uint64_t first_row);

  bool status_is_old_ = false;
  bool has_warned_ = false;
  std::uint64_t incomplete_ = 0;
};

}  // namespace framewire
